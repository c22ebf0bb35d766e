# ---- The jobs

SUBMIT_LINE_FILTER=$(cat submit_line.awk)

JOBS_FILTER=$(cat jobs.awk)

choose_fields() {
    wanted="JobID JobIDRaw Cluster User Account Partition QOS Reservation Submit Eligible Start End ElapsedRaw Suspended
        TimelimitRaw State NNodes NCPUS ReqTRES AllocTRES NodeList Constraints Priority Reason Flags JobName Licenses"
    known=$(ask sacct --helpformat) || fail "sacct does not list its fields ($(complaint))."
    known=" $(say $known) "
    case $known in *" SubmitLine "*) wanted="$wanted SubmitLine" ;; *)
        warn "this Slurm does not record SubmitLine, so the dump does not show dependencies." ;;
    esac
    case $(setting SLURM_VERSION) in 1?.* | 20.02*) wanted="$wanted ReqGRES" ;; esac
    fields=''
    for field in $wanted; do
        case $known in *" $field "*) ;; *" ${field%Raw} "*) field=${field%Raw} ;; *) continue ;; esac
        fields=${fields:+$fields,}$field
    done
}

jobs_where() { ask sacct -a -X -D -n -p --noconvert -M "$cluster" "--delimiter=$mark" -o "$fields" "$@"; }

# Print every job at least once. sacct selects by eligible time, so those that never became eligible are asked for
# apart: the cancelled ones by their state, and the waiting ones by their ids.
all_jobs_in_pieces() {
    from=$since step=$((7 * DAY)) pieces=0
    while :; do
        end=$(date_of $((from + step)))
        [ $((from + step)) -lt "$(seconds_of "$(now)")" ] || end=now
        period="-S $(date_of $from) -E $end"
        if jobs_where $period && jobs_where $period -s CANCELLED,DEADLINE; then
            [ $end != now ] || break
            from=$((from + step)) pieces=$((pieces + 1))
            [ $((pieces % 10)) -gt 0 ] || say "Read the jobs up to $end." >&2
        else # MaxQueryTimeRange, or the size of an answer, may ask for shorter pieces
            step=$((step / 2))
            [ $step -ge 600 ] || return 1
        fi
    done
    if waiting=$(ask squeue $remote -a -h -t PENDING -o %F); then
        for ids in $(say "$waiting" | grep -x '[0-9][0-9]*' | sort -nu | xargs -n 500 | tr ' ' ,); do
            jobs_where -S "$(date_of $from)" -j "$ids" || return 1
        done
    else
        warn "jobs that are held or wait for another may be missing, because squeue failed ($(complaint))."
    fi
    : >"$work/whole"
}

collect_jobs() {
    choose_fields
    # Users' text may hold bars and line breaks, but not a mark that is drawn only now.
    mark=@$(od -An -N8 -tx1 /dev/urandom | tr -d ' \n')@
    for name in $(ls "$stage"); do
        case $name in *.txt) ;; *) cat "$stage/$name" ;; esac
    done >"$work/settings"
    all_jobs_in_pieces | SETTINGS=$work/settings awk -v "mark=$mark" -v "fields=$fields" \
        "$SUBMIT_LINE_FILTER$JOBS_FILTER" >"$work/jobs" || fail "the jobs could not be filtered into $dir. Nothing was changed."
    [ -e "$work/whole" ] || fail "sacct failed ($(complaint)). Nothing was changed."
    # An attempt is known by its submit time and id. Of its copies, the one that was read last stays.
    TMPDIR=$work sort -t '|' -k 1,1 -k 2,2n -k 3,3nr -o "$work/jobs" "$work/jobs" &&
        awk -F '|' -v "fields=$fields" '
            BEGIN { gsub(/,/, "|", fields); print fields }
            $1 "|" $2 != last { last = $1 "|" $2; print substr($0, length(last "|" $3) + 2) }
        ' "$work/jobs" >"$stage/.jobs" || fail "cannot write to $dir. Is the disk full?"
}

has_jobs_of_others() { sed 1d "$stage/.jobs" | cut -d '|' -f 4 | grep -qvxF "$1"; }
