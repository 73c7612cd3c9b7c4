#!/bin/sh
# Labels a CSV from the command line, is killed half way, goes on, and runs again with no request.
#
#     python -m examples.local_model -- sh examples/label_csv/run.sh FOLDER
#
# The reviews were written for this example. The labels are a very small model's, and nobody has checked them.
set -eu
here=$(dirname "$0")
out=${1:?Name a folder for the output.}
mkdir -p "$out"

# It takes the place of the shell that runs it, so that a kill reaches the command itself.
label() {
    exec python -m llmbridge map "$here/reviews.csv" --id sku \
        --template 'Review: {review} Is this review positive or negative?' --schema "$here/label.json" \
        --temperature 0 --max-tokens 30 --concurrency 1 --cache "$out/replies.db" "$@"
}

echo "== What it would send"
(label --dry-run)

echo "== Killed after three answers"
record=$out/labelled.csv.jsonl
label --output "$out/labelled.csv" &
while kill -0 $! 2>/dev/null && ! { [ -f "$record" ] && [ "$(wc -l <"$record")" -ge 3 ]; }; do sleep 0.05; done
kill -KILL $! 2>/dev/null || true
wait $! 2>/dev/null || true

echo "== The same command goes on"
(label --output "$out/labelled.csv")
cat "$out/labelled.csv"

echo "== A new output comes from the cache: a budget of nothing would refuse any request"
(label --output "$out/again.csv" --max-cost 0)
