#!/usr/bin/env bash
# Runs pytest with its arguments on Windows x64, under Wine. It needs Debian and root.
set -euo pipefail
root=$PWD/.venv-windows
if [ ! -e "$root/installed" ]; then
    apt-get update -qq && apt-get install -y -qq --no-install-recommends wine wine64
    micromamba create --quiet --yes --prefix "$root" --platform win-64 --channel conda-forge python=3.12
    python3 -m pip install --quiet --only-binary :all: --python-version 3.12 --platform win_amd64 \
        --target "$root/Lib/site-packages" -r tests/platforms/requirements.txt colorama tzdata
    rm -f "$root/DLLs/_wmi.pyd" # Under Wine it hangs, and Python does without it.
    touch "$root/installed"
fi
# Microsoft's own C library lacks names that Wine's has. Wine's streams only work as pipes.
export WINEPREFIX=$root/wine WINEDEBUG=-all WINEDLLOVERRIDES=ucrtbase=n,b WINEPATH=$root/Library/bin
wine "$root/python.exe" -m pytest "$@" </dev/null 2>&1 | cat
