#!/bin/sh
# Collect a Slurm site in one folder, for schedlab. Every Slurm command here only reads.
#
#   sh dump.sh DIR [--days N | --start YYYY-MM-DD] [--cluster NAME] [--no-lead-in] [--force]
#
# The folder holds the names of users, accounts and nodes. Scripts, their arguments, paths, comments, job names and
# passwords are removed before anything is written.

set -fu
umask 077
for name in $(env | sed -n 's/^\(S[A-Z]*_[A-Z0-9_]*\)=.*/\1/p'); do # these would change what Slurm prints
    case $name in SACCT_* | SACCTMGR_* | SCONTROL_* | SDIAG_* | SINFO_* | SQUEUE_* | SSHARE_*) unset "$name" ;; esac
done
unset SLURM_TIME_FORMAT SLURM_CLUSTERS SLURM_JSON SLURM_YAML SLURM_DEBUG_FLAGS POSIXLY_CORRECT GREP_OPTIONS QUOTING_STYLE
export LC_ALL=C SLURM_BITSTR_LEN=0 # the latter prints the tasks of a waiting array in full

. ./basics.sh

. ./settings.sh

. ./jobs.sh

read_arguments() {
    dir='' days='' start='' cluster='' lead_in='' force=''
    while [ $# -gt 0 ]; do
        case $1 in
        --days=* | --start=* | --cluster=*)
            option=$1 && shift && set -- "${option%%=*}" "${option#*=}" "$@"
            continue
            ;;
        --days | --start | --cluster)
            [ -n "${2-}" ] || refuse "$1 needs a value. $USAGE"
            case $1 in --days) days=$2 ;; --start) start=$2 ;; *) cluster=$2 ;; esac
            shift
            ;;
        --no-lead-in) lead_in=0 ;;
        --force) force=yes ;;
        -h | --help) say "$USAGE" && exit ;;
        -*) refuse "there is no option $1. $USAGE" ;;
        *) [ -z "$dir" ] && dir=$1 || refuse "both $dir and $1 are given as the folder. $USAGE" ;;
        esac
        shift
    done
    [ -n "$dir" ] || refuse "name the folder to write. $USAGE"
    [ -z "$days" ] || [ -z "$start" ] || refuse "give --days or --start, not both."
    case $cluster in *[!A-Za-z0-9_.-]* | -*) refuse "--cluster is $cluster; it must be the name of one cluster." ;; esac
    if [ -n "$start" ]; then
        case $start in ????-??-??) full=${start}T00:00:00 ;; ????-??-??T??:??) full=$start:00 ;; *) full=$start ;; esac
        first=$(seconds_of "$full") && [ "$first" -ge "$(seconds_of 2002-01-01T00:00:00)" ] &&
            [ "$first" -le "$(seconds_of "$(now)")" ] ||
            refuse "--start is $start; it must be a date between 2002 and today, such as 2024-03-01."
    else
        case ${days:=365} in 0* | *[!0-9]* | ?????*) refuse "--days is $days; it must be from 1 to 9999." ;; esac
        first=$(($(seconds_of "$(now)") - days * DAY))
    fi
}

# Everything is collected in a hidden folder inside DIR, so that an earlier dump stays whole until the new one is.
prepare_folder() {
    case $dir in /*) target=$dir ;; *) target=./$dir ;; esac
    [ ! -e "$target" ] || [ -d "$target" ] || refuse "$dir is a file. Name a new folder."
    if [ -d "$target" ] && ls -A "$target" | grep -qv '^\.unfinished-'; then
        grep -qs '^files=' "$target/site.txt" || refuse "$dir holds files, and they are no dump. Name a new folder."
        [ -n "$force" ] || refuse "$dir holds an earlier dump. Name a new folder, or replace the dump with --force."
    fi
    for program in sacct sacctmgr scontrol; do
        command -v $program >/dev/null ||
            refuse "Slurm's $program is not on the PATH. Run this on a login node of the cluster." \
                "For one without schedlab, 'schedlab site dump --script' prints a shell script."
    done
    [ -d "$target" ] && made='' || made=yes
    stage=$target/.unfinished-$$
    work=$stage/.work
    trap 'rm -rf "$stage"; [ -z "$made" ] || rmdir "$target" 2>/dev/null' EXIT
    trap 'stopped 129' HUP
    trap 'stopped 130' INT
    trap 'stopped 141' PIPE
    trap 'stopped 143' TERM
    mkdir -p "$work" 2>/dev/null || refuse "cannot write to $dir. Name a folder where you may."
}

stopped() {
    trap '' HUP INT PIPE TERM
    say "The dump was stopped, and nothing was changed." >&2
    exit "$1"
}

# The jobs leave first and arrive last, because a folder without them is no site.
publish() {
    trap '' HUP INT PIPE TERM
    earlier=$(sed -n 's/^files=//p' "$target/site.txt" 2>/dev/null | tr -c 'A-Za-z0-9_.+\n-' ' ')
    for name in jobs.sacct $earlier; do rm -f "$target/$name" "$target/$name.gz"; done
    trap - EXIT
    for name in site.txt $files; do
        mv -f "$stage/$name" "$target/$name" || fail "cannot write $dir/$name. The rest of the dump is in $stage."
    done
    mv -f "$stage/.jobs" "$target/jobs.sacct" || fail "cannot write $dir/jobs.sacct. The jobs are in $stage/.jobs."
    rm -rf "$stage"
}

collect_live_state() {
    optional squeue.txt cat squeue $remote -a -r \
        -o '%i|%F|%K|%u|%a|%P|%q|%v|%T|%r|%V|%S|%e|%l|%M|%D|%C|%m|%b|%W|%E|%Q|%y|%n|%x|%N|%Y|%f'
    optional sinfo.txt cat sinfo $remote -a -N -o '%N %D %P %T %c %z %m %d %w %f %G'
    optional sshare.txt cat sshare $remote -a -P -l
    optional sdiag.txt without_callers sdiag $remote
    optional reservations-live.txt without_comment scontrol $remote -o show reservations
}

without_callers() { sed '/^Remote Procedure Call statistics by user/,$d'; }
without_comment() { sed -n -e 's/ Comment=.*//' -e '/^ReservationName=[^ ]* StartTime=/p' -e '/^No reservations/p'; }

main() {
    read_arguments "$@"
    prepare_folder
    failed=''
    identify_cluster
    since=$((first - ${lead_in:-$(lead_in_days)} * DAY))
    say "Collecting the cluster $cluster from $(date_of "$first"), and its history from $(date_of $since)." >&2
    collect_conf
    collect_accounting
    collect_jobs
    time=$(now)
    say "$time" >"$stage/time.txt"
    collect_live_state
    judge_visibility
    files=$(ls "$stage" | tr '\n' ' ')
    printf '%s\n' version=1 "cluster=$cluster" "slurm_version=$(setting SLURM_VERSION)" "start=$(date_of "$first")" \
        "time=$time" "all_jobs=$all_jobs" "history=$(date_of $since)" "conf=$conf_source" "failed=${failed# }" \
        "files=${files}jobs.sacct" >"$stage/site.txt" || fail "cannot write to $dir. Is the disk full?"
    count=$(($(wc -l <"$stage/.jobs") - 1))
    publish
    [ "$count" -gt 0 ] || warn "sacct shows no job in this period."
    say "Wrote $count job records and the site's settings to $dir."
}

main "$@"
