"""Runs the official array-api-tests on arraygrad's namespaces. See docs/conformance.md."""
