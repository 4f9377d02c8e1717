#!/usr/bin/env bash
# Installs Maven, PostgreSQL, PgBouncer, MIT Kerberos and curl from Debian, and SeaweedFS from conda-forge, if missing.
set -euo pipefail
PATH=$PATH:/usr/sbin

# The S3 server of the tests. Debian has none.
seaweedfs=$(dirname "$0")/../../.venv/seaweedfs
if ! command -v weed >/dev/null && [[ ! -x $seaweedfs/bin/weed ]]; then
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$(realpath -m "$seaweedfs")" --channel conda-forge seaweedfs
  else
    echo "The S3 tests need SeaweedFS: put its \`weed\`, or micromamba, on the PATH." >&2
  fi
fi

missing=()
command -v initdb >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
for needed in mvn:maven pgbouncer:pgbouncer krb5kdc:krb5-kdc kadmin.local:krb5-admin-server kinit:krb5-user curl:curl; do
  command -v "${needed%:*}" >/dev/null || missing+=("${needed#*:}")
done
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "The cluster tests need: ${missing[*]}. Install that and run them again." >&2
  exit 1
fi
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
