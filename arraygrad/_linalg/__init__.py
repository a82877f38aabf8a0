"""The functions behind `arraygrad.linalg`."""
