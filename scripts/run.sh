#!/bin/sh
# run.sh LOGITKIT: the demonstration behind "make run". Reads MODEL and PROMPT.
set -eu

logitkit=$1
default=HuggingFaceTB/SmolLM2-135M-Instruct
model=${MODEL:-$default}
chat=--chat

# Fetches only the tokenizer, which tells whether the model exists and has a chat format.
if ! why=$("$logitkit" tokenize -m "$model" --chat hello 2>&1 >/dev/null); then
    echo "$why" >&2
    chat=
    case ${MODEL:+named}:$why in
    :*"nor a model on the hub"*) model=google/flan-t5-small ;;
    named:*"chat template"*) ;;
    *) exit 1 ;;
    esac
    echo "Running $model without --chat." >&2
fi

exec "$logitkit" generate -m "$model" --quantize q4_k ${chat:+"$chat"} -- \
    "${PROMPT:-Explain in two sentences why the sky is blue.}"
