"""Derivatives that users state: custom rules, implicit functions and code that is not ours."""
