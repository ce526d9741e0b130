set -eu
cd /backups
if [ ! -f "${BACKUP:-}" ]; then
  echo "Nothing was restored. Set BACKUP to one of these:"
  ls kubevitals-*.dump
  exit 1
fi
# A network plugin can take a moment to let a new pod in.
until pg_isready --quiet; do sleep 2; done
sql() { psql --dbname=postgres --quiet --no-align --tuples-only --set=ON_ERROR_STOP=1 "$@"; }
# Into a new database, so that a restore that fails changes nothing.
sql -c "DROP DATABASE IF EXISTS restoring" -c "CREATE DATABASE restoring"
trap 'sql -c "DROP DATABASE restoring"' EXIT
pg_restore --no-owner --single-transaction --dbname=restoring "$BACKUP"
aside=before_restore_$(date -u +%Y%m%d_%H%M%S)
rename="ALTER DATABASE kubevitals RENAME TO $aside;"
[ "$(sql -c "SELECT 1 FROM pg_database WHERE datname = 'kubevitals'")" ] || rename=
if ! sql -c "$rename ALTER DATABASE restoring RENAME TO kubevitals"; then
  echo "Nothing was restored. Stop kubevitals first, with the value stopped=true."
  exit 1
fi
trap - EXIT
echo "Restored $BACKUP.${rename:+ The database that it replaces is kept as $aside.}"
