#!/usr/bin/env bash
# Builds with Clang's AddressSanitizer and UBSan in a folder of its own, and runs the tests.
# Arguments go to pytest. With "fuzz SECONDS" it runs each fuzzer for so long instead.
set -euo pipefail
cd "$(dirname "$0")/.."
work=${SANITIZE_DIR:-$PWD/build/sanitize}

if [ ! -d "$work/venv" ]; then python3 -m venv "$work/venv"; fi
rm -rf "$work/source" && mkdir "$work/source"
git ls-files -z src setup.py pyproject.toml README.md LICENSE | xargs -0 cp --parents -t "$work/source"
flags="-fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all"
CC=clang CXX=clang++ LDSHARED="clang++ -shared" FASTBAYES_FLAGS="-O1 -gline-tables-only $flags" \
    "$work/venv/bin/pip" install -q "$work/source[test]" atheris

# Python is not built with the sanitizers, so their runtime is preloaded. CPython leaks by design.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc
runtime="$(clang -print-file-name="libclang_rt.asan-$(uname -m).so") $(clang++ -print-file-name=libstdc++.so)"
if [ "${1:-}" = fuzz ]; then
    # atheris has a runtime that includes libFuzzer. With Clang's, it would see no coverage.
    runtime="$(echo "$work"/venv/lib/*/site-packages/asan_with_fuzzer.so) ${runtime#* }"
    for target in tokeniser analyzers sparse load; do
        LD_PRELOAD=$runtime "$work/venv/bin/python" tools/fuzz.py $target \
            -max_total_time="${2:-60}" -artifact_prefix="$work/" -rss_limit_mb=4096
    done
else
    LD_PRELOAD=$runtime "$work/venv/bin/python" -m pytest -q "$@"
fi
