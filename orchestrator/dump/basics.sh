# ---- Messages, dates, and running a command through a filter

USAGE='Usage: sh dump.sh DIR [--days N | --start YYYY-MM-DD] [--cluster NAME] [--no-lead-in] [--force]'
DAY=86400

say() { printf '%s\n' "$*"; }
warn() { say "Warning: $*" >&2; }
refuse() { say "Error: $*" >&2 && exit 2; }
fail() { say "Error: $*" >&2 && exit 1; }

# POSIX date cannot count, so dates are turned into seconds on the local clock, and back. Years begin in March.
now() { date +%Y-%m-%dT%H:%M:%S; }

seconds_of() (
    text=$1
    case $text in [12][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9]T[0-2][0-9]:[0-5][0-9]:[0-5][0-9]) ;; *) exit 1 ;; esac
    IFS=-T: && set -- $text && IFS=' '
    month=$(((${2#0} + 9) % 12))
    year=$(($1 - month / 10))
    day=$((year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + ${3#0} - 1))
    seconds=$((day * DAY + ${4#0} * 3600 + ${5#0} * 60 + ${6#0}))
    [ "$(date_of $seconds)" = "$text" ] && say $seconds
)

date_of() (
    day=$(($1 / DAY)) clock=$(($1 % DAY))
    century=$(((4 * day + 3) / 146097))
    day=$((day - century * 146097 / 4))
    year=$(((4 * day + 3) / 1461))
    day=$((day - year * 1461 / 4))
    month=$(((5 * day + 2) / 153))
    printf '%04d-%02d-%02dT%02d:%02d:%02d\n' $((century * 100 + year + month / 10)) $(((month + 2) % 12 + 1)) \
        $((day - (153 * month + 2) / 5 + 1)) $((clock / 3600)) $((clock / 60 % 60)) $((clock % 60))
)

# ask COMMAND...: run one of Slurm's commands. A failure leaves a mark, since a pipe would hide its exit status.
ask() {
    rm -f "$work/failed"
    "$@" </dev/null 2>"$work/errors" && return
    : >"$work/failed"
    return 1
}

complaint() { grep . "$work/errors" | tail -n 1 | sed 's/^ *//' | grep . || say "no message"; }

# save FILE FILTER COMMAND...: write the command's filtered output, or nothing if the command fails.
save() {
    file=$1 filter=$2 && shift 2
    ask "$@" | sed '/^CLUSTER: /d' | { $filter && cat >/dev/null; } >"$stage/$file" ||
        fail "cannot write to $dir. Is the disk full?"
    [ ! -e "$work/failed" ] && return
    rm -f "$stage/$file"
    return 1
}

left_out() {
    warn "$1 is left out, because $2."
    failed="$failed $1"
}

optional() { save "$@" || left_out "$1" "$3 failed ($(complaint))"; }
