#!/usr/bin/env bash
# Runs pytest with its arguments on Linux AArch64, emulated on x86-64. It needs Debian and root.
set -euo pipefail
root=$PWD/.venv-aarch64
if [ ! -e "$root/installed" ]; then
    apt-get update -qq && apt-get install -y -qq qemu-user-static
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --prefix "$root" \
        --platform linux-aarch64 --channel conda-forge python=3.12 sysroot_linux-aarch64=2.28
    tags=(--platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64)
    python3 -m pip install --quiet --only-binary :all: --python-version 3.12 "${tags[@]}" \
        --target "$root/lib/python3.12/site-packages" -r tests/platforms/requirements.txt
    touch "$root/installed"
fi
# Python takes this script for its own executable, so that the processes it starts are emulated too.
cat > "$root/bin/emulated" <<END
#!/bin/sh
exec qemu-aarch64-static -cpu neoverse-n1 -L "$root/aarch64-conda-linux-gnu/sysroot" \\
    -0 "$root/bin/emulated" "$root/bin/python3.12" "\$@"
END
chmod +x "$root/bin/emulated"
unset OPENBLAS_CORETYPE
exec "$root/bin/emulated" -m pytest "$@"
