"""Value and gradient of ordinary scientific programs, beside the other libraries."""
