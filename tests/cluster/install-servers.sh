#!/usr/bin/env bash
# Installs Maven and PostgreSQL from Debian, if they are missing.
set -euo pipefail

missing=()
command -v mvn >/dev/null || missing+=(maven)
command -v initdb >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "The cluster tests need: ${missing[*]}. Install that and run them again." >&2
  exit 1
fi
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
