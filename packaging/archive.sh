#!/usr/bin/env bash
# Makes target/dist/paysort-VERSION-TARGET.tar.gz and its .sha256, for a Linux host with no network.
# Usage: packaging/archive.sh [TARGET]    TARGET is this host's by default, and must run here.
# Needs cargo, a C compiler with a static C library, jq and GNU tar.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

target=${1:-$(rustc --print host-tuple)}
metadata=$(cargo metadata --locked --format-version 1 --filter-platform "$target")
built=$(jq -r .target_directory <<<"$metadata")
name=paysort-$(jq -r '.resolve.root as $root | .packages[] | select(.id == $root).version' <<<"$metadata")-$target
dist=$built/dist
root=$dist/$name
doc=$root/share/doc/paysort

fail() {
    echo "error: $*" >&2
    exit 1
}

# With --target, the flags spare the procedural macros, which cannot be linked statically.
build() {
    local flags=(-Ctarget-feature=+crt-static -Cstrip=symbols "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo")
    CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") cargo build --release --locked --target "$target"
    install -D "$built/$target/release/paysort" "$root/bin/paysort"
    if readelf --program-headers --dynamic "$root/bin/paysort" | grep -E 'INTERP|NEEDED'; then
        fail "the binary is not static"
    fi
}

add_manuals() {
    "$root/bin/paysort" manuals "$root/share"
    mkdir -p "$doc/testdata"
    cp -R README.md ARCHITECTURE.md LICENSE-* docs "$doc"
    cp testdata/*.csv "$doc/testdata"
}

# The licence files of every crate that goes into the binary, and of the C code that some of them bundle.
add_crate_licences() {
    local crates crate version licence manifest files
    crates=$(cargo tree --locked --target "$target" --edges normal --prefix none --format '{p}' | tail -n +2 |
        cut -d ' ' -f 1,2 | sort -u)
    while read -r crate version; do
        IFS=$'\t' read -r manifest licence < <(jq -r --arg crate "$crate" --arg version "${version#v}" \
            '.packages[] | select(.name == $crate and .version == $version) | [.manifest_path, .license] | @tsv' \
            <<<"$metadata")
        mapfile -t files < <(find "${manifest%/*}" -maxdepth 2 -type f -regextype posix-extended \
            -iregex '.*/((un)?licen[sc]e|copying|copyright|notice)[^/]*' -printf '%P\n')
        ((${#files[@]})) || fail "$crate $version has no licence file"
        mkdir -p "$doc/third-party/$crate-${version#v}"
        (cd "${manifest%/*}" && cp --parents --no-preserve=mode "${files[@]}" "$doc/third-party/$crate-${version#v}")
        echo "$crate ${version#v}: $licence" >>"$doc/third-party/INDEX.txt"
    done <<<"$crates"
}

# Rust's standard library and the C library are linked in too. Debian's paths are the default.
add_runtime_licences() {
    local rust libc=/usr/share/doc/libc6/copyright:/usr/share/common-licenses/LGPL-2.1 files
    rust=$(rustc --print sysroot)/share/doc/rust
    [[ $target == *-gnu ]] || libc=/usr/share/doc/musl/copyright
    IFS=: read -ra files <<<"${LIBC_LICENCES:-$libc}"
    mkdir "$doc/third-party/"{rust,c-library}
    cp -R "$rust/COPYRIGHT-library.html" "$rust/licenses" "$doc/third-party/rust"
    cp "${files[@]}" "$doc/third-party/c-library" ||
        fail "name the C library's licence files in LIBC_LICENCES, with colons between them"
}

pack() {
    local time=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
    (cd "$root" && find bin share -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum >SHA256SUMS)
    cd "$dist"
    tar --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$time" -c "$name" | gzip -9n >"$name.tar.gz"
    sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
}

# What needs no build comes first, so that it fails early.
rm -rf "$root"
add_crate_licences
add_runtime_licences
build
add_manuals
pack
echo "$dist/$name.tar.gz"
