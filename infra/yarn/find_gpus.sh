#!/bin/sh
# Tells Spark which GPUs YARN has given this container, or fails and says why it cannot.
if ! indices=$(nvidia-smi --query-gpu=index --format=csv,noheader) || [ -z "$indices" ]; then
    echo "nvidia-smi found no GPU on $(uname -n). Check NVIDIA's driver there. $indices" >&2
    exit 1
fi
addresses=$(echo "$indices" | sed 's/.*/"&"/' | paste -sd, -)
echo "{\"name\": \"gpu\", \"addresses\": [$addresses]}"
