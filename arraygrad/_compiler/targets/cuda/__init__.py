"""Printing plans as CUDA C++ and launching them through CuPy, which only a launch imports."""
