"""The functions behind `arraygrad.fft`."""
