#!/bin/sh
# Installs Debian's PostgreSQL, and each COMMAND or COMMAND=PACKAGE named, where missing and where that is allowed.
# Otherwise it says what is missing, and still succeeds. INSTALL_SERVERS=no forbids installing.
set -eu

missing=""
if ! command -v initdb > /dev/null && ! ls /usr/lib/postgresql/*/bin/initdb > /dev/null 2>&1; then
    missing=" postgresql"
fi
for name in "$@"; do
    PATH="$PATH:/usr/sbin" command -v "${name%=*}" > /dev/null || missing="$missing ${name#*=}"
done
[ -n "$missing" ] || exit 0

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo --non-interactive "$@"; fi
}

if [ "${INSTALL_SERVERS:-yes}" != no ] && command -v apt-get > /dev/null && as_root true 2> /dev/null; then
    echo "Installing Debian's packages:$missing"
    as_root apt-get update -qq || true  # one dead source need not stop the others
    # shellcheck disable=SC2086
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing && exit 0
fi
echo "Not installed:$missing. What needs it is skipped, or under CI=true fails." >&2
