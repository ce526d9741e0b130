set -eu
cd /backups
until pg_isready --quiet; do sleep 2; done
# Left by a backup that was killed.
rm -f unfinished-*
draft=$(mktemp unfinished-XXXXXX)
trap 'rm -f "$draft"' EXIT
pg_dump --format=custom --file="$draft"
# It gets its name, and older ones are removed, only once all of it has been read back.
pg_restore --file=/dev/null "$draft"
mv "$draft" "kubevitals-$(date -u +%Y%m%d-%H%M%S).dump"
sync kubevitals-*.dump .
ls -r kubevitals-*.dump | tail -n "+$((KEEP + 1))" | xargs -r rm
ls kubevitals-*.dump
