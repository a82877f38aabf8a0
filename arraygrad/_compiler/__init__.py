"""From a traced graph to something that runs: fusion, and one emitter per target."""

# Importing it offers its kernels to eager mode.
from arraygrad._compiler import eager_kernels as eager_kernels
