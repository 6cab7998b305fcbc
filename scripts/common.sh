# shellcheck shell=bash
# Set-up that the scripts share. Sourcing it moves to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs those of the named Debian or Ubuntu packages that are missing.
need_packages() {
    local package missing=() as_root=()

    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

need_build_packages() {
    need_packages build-essential cmake pkg-config libmicrohttpd-dev libjansson-dev \
        libgnutls28-dev libopenblas-dev liblapacke-dev libsuitesparse-dev zlib1g-dev \
        libarchive-dev libcsv-dev libfast-float-dev "$@"
    # Any of libcurl's flavours will do, and installing one removes the others.
    pkg-config --exists libcurl || need_packages libcurl4-gnutls-dev
}

# Unpacks NVIDIA's wheel of cuDSS into .cudss, if CUDA 13 is installed. A build can do without it.
need_cudss() {
    local nvcc wheel=nvidia-cudss-cu13==1.0.0.35

    nvcc=$(PATH=$PATH:/usr/local/cuda/bin command -v nvcc) || return 0
    [[ ! -d .cudss && $("$nvcc" --version) == *"release 13."* ]] || return 0
    need_packages python3-pip
    echo "Fetching cuDSS" >&2
    rm -rf .cudss.part
    python3 -m pip install -q --disable-pip-version-check --no-deps --no-cache-dir --no-compile \
        --target .cudss.part $wheel >&2 && mv .cudss.part .cudss ||
        echo "cuDSS could not be fetched" >&2
}

# Makes .venv hold what a requirements file names.
need_python() {
    local stamp=.venv/$1.installed

    cat requirements-*.txt | cmp -s - "$stamp" && return
    need_packages python3-venv
    [[ -x .venv/bin/pip ]] || python3 -m venv .venv
    .venv/bin/pip install -q --disable-pip-version-check -r "$1"
    cat requirements-*.txt >"$stamp"
}

# build DIRECTORY TARGET [CMAKE OPTION...]
build() {
    [[ ${*:3} == *-DLINALGD_CUD@(A|SS)=OFF* ]] || need_cudss
    cmake -S . -B "$1" "${@:3}" | sed -n 's/^-- \(linalgd: \)/\1/p' >&2
    cmake --build "$1" --target "$2" --parallel "$(nproc)" -- --quiet >/dev/null
}

# Builds a target in build/, for this machine's GPUs alone, which is several times quicker than for
# every generation. CUDAARCHS names others. With no GPU, it builds for Hopper and later.
build_here() {
    local found

    found=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
        sed -n 's/^\([0-9]*\)\.\([0-9]\)$/\1\2/p' | sort -u | paste -sd ';') || true
    build build "$@" -DCMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-${found:-90}}"
}
