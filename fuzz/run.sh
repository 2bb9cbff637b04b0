#!/bin/sh
# usage: fuzz/run.sh scanner|capture|records|chrome_json|names|program|hlo_text SECONDS WORK [libFuzzer arguments]
# Fuzzes a copy of the library in WORK, so the checkout keeps its own build.
set -eu
target=$1 seconds=$2 work=$(realpath -m "$3")
shift 3
root=$(realpath "$(dirname "$0")/..")
python=${PYTHON:-python}
copy=$work/$target/source

rm -rf "$copy"
mkdir -p "$copy"
cp -r "$root/xtrace" "$copy"
cd "$copy"
export PYTHONPATH="$copy" OPENBLAS_NUM_THREADS=1

case $target in scanner | capture | chrome_json)
    rm -f xtrace/base/native/*.so xtrace/base/native/*.c
    include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
    for module in xtrace/base/native/_json xtrace/base/native/_scan xtrace/base/native/_sweep; do
        "$python" -m cython -I . "$module.py"
        clang -shared -fPIC -O1 -g -fsanitize=address,fuzzer-no-link -I"$include" \
            "$module.c" -o "$module.so"
    done
    packages=$("$python" -c 'import atheris; print(atheris.path())')
    # A preloaded libFuzzer sees the custom mutator only if that is preloaded too.
    runtime="$packages/asan_with_fuzzer.so $(echo "$packages"/atheris/custom_mutator*.so)"
    # CPython frees little at exit, and its own allocator would hide small over-reads.
    export PYTHONMALLOC=malloc
    export ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:allocator_may_return_null=1
    ;;
esac
exec nice env LD_PRELOAD="${runtime:-}" "$python" "$root/fuzz/$target.py" "$work/$target" \
    -max_total_time="$seconds" "$@"
