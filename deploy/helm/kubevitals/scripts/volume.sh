set -eu
probe=$(mktemp /backups/writable-XXXXXX)
rm "$probe"
