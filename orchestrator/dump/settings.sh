# ---- The cluster's settings: slurm.conf, and what the accounting database holds besides jobs

CONF_FILTER=$(cat conf.awk)

SHOWN_FILTER=$(cat shown.awk)

# The controller's settings stay in memory, because they may hold passwords.
setting() { say "$config" | sed -n "s/^$1 *= *//p" | head -n 1; }

identify_cluster() {
    remote=''
    config=$(ask scontrol show config) ||
        fail "scontrol cannot reach Slurm's controller ($(complaint)). Run this on a login node of the cluster."
    cluster=${cluster:-$(setting ClusterName)}
    clusters=$(ask sacctmgr -n -P show clusters format=Cluster) ||
        fail "sacctmgr cannot reach the accounting database, which holds the jobs ($(complaint))."
    say "$clusters" | grep -qixF "$cluster" ||
        refuse "the accounting database has no cluster $cluster. Give --cluster one of these:" $clusters
    setting ClusterName | grep -qixF "$cluster" && return
    remote="-M $cluster"
    config=$(ask scontrol $remote show config) || config=''
}

# Four half-lives of fair-share usage, but between a week and 60 days. A half-life of 0 means that usage never decays.
lead_in_days() {
    setting PriorityDecayHalfLife | awk -F '[-:]' '
        NF >= 3 { half = (NF > 3 ? $1 : 0) + $(NF - 2) / 24 + $(NF - 1) / 1440; days = half ? 4 * half : 60 }
        END { print (days < 7 ? 7 : days > 60 ? 60 : int(days + 0.999)) }'
}

copy_conf() { SOURCE=$1 STAGE=$stage CLUSTER=$cluster awk "$CONF_FILTER"; }

collect_conf() {
    conf_source=file
    # The last two are where slurmd and sackd keep the files of a cluster without a shared slurm.conf.
    [ -n "$remote" ] || for path in "${SLURM_CONF-}" "$(setting SLURM_CONF)" /etc/slurm/slurm.conf \
        /run/slurm/conf/slurm.conf "$(setting SlurmdSpoolDir)/conf-cache/slurm.conf"; do
        [ -f "$path" ] && [ -r "$path" ] || continue
        copy_conf "$path"
        case $? in 0) return ;; 3) ;; *) fail "cannot copy $path to $dir. Is the disk full?" ;; esac
        for name in $(ls "$stage"); do rm -f "$stage/$name"; done
    done
    conf_source=scontrol
    if save slurm.conf as_conf show_conf; then
        warn "the cluster's whole slurm.conf cannot be read here, so it was rebuilt from what scontrol shows."
    else
        conf_source=none
        left_out slurm.conf "no copy can be read here and scontrol failed ($(complaint))"
    fi
}

show_conf() { say "$config" && scontrol $remote -a -o show nodes && scontrol $remote -a -o show partitions; }
as_conf() { awk "$SHOWN_FILTER"; }

# listing FILE FIELDS WHAT...: one of sacctmgr's tables, without the fields that this version of Slurm does not know.
listing() {
    table=$1 wanted=$2 && shift 2
    until save "$table" cat sacctmgr -P show "$@" "format=$wanted"; do
        unknown=$(sed -n "s/.*Unknown field '\([A-Za-z]*\)'.*/\1/p" "$work/errors")
        fewer=$(say "$wanted" | tr , '\n' | grep -vixF "${unknown:-,}" | paste -s -d , -)
        [ "$fewer" != "$wanted" ] || { left_out "$table" "sacctmgr failed ($(complaint))" && return; }
        wanted=$fewer
    done
}

collect_accounting() {
    limits=GrpJobs,GrpJobsAccrue,GrpSubmit,GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpWall
    limits=$limits,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,MinPrioThreshold
    format=Cluster,Account,User,Partition,ParentName,Share,Priority,$limits,MaxJobs,MaxJobsAccrue,MaxSubmit
    listing assoc.txt $format,QOS,DefaultQOS assoc "clusters=$cluster"
    format=Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags,UsageThreshold,UsageFactor,LimitFactor
    for limit in MaxTRES MaxTRESRunMins MaxJobs MaxJobsAccrue MaxSubmitJobs; do
        format=$format,${limit}PerUser,${limit}PerAccount
    done
    listing qos.txt $format,$limits,MinTRES qos
    listing events.txt Cluster,NodeName,TimeStart,TimeEnd,State events event=node "clusters=$cluster" \
        "start=$(date_of $since)"
    listing reservations.txt Cluster,Name,TRES,TimeStart,TimeEnd,UnusedWall,NodeNames,Flags,Associations \
        reservations "clusters=$cluster" "start=$(date_of $since)" end=now+365days
}

# Under PrivateData, Slurm silently shows a user who is no operator only what is their own.
judge_visibility() {
    all_jobs=yes
    caller=$(id -un 2>/dev/null || id -u)
    rights=$(ask sacctmgr -n -P show user "name=$caller" withcoord format=AdminLevel,Coordinators)
    case "$(id -u) $rights" in "0 "* | *" Admin"* | *" Operator"*) return ;; esac
    case $(setting SlurmUser) in "$caller("*) return ;; esac
    database=$(ask sacctmgr show config | sed -n '/^SlurmDBD configuration/,$s/^PrivateData *= *//p')
    private=$(say "$(setting PrivateData),$database" | tr 'A-Z,' 'a-z\n' | grep -vx -e none -e cloud -e '' | sort -u)
    remedy="Run the dump as root, or as a user whose AdminLevel is Operator."
    if say "$private" | grep -qx jobs; then
        all_jobs=no
        warn "$caller is not allowed to see every job (PrivateData=jobs), so a replay would wait too little. $remedy"
    elif [ -z "$database" ] && { [ -n "${rights#*|}" ] || ! has_jobs_of_others "$caller"; }; then
        all_jobs=unknown
        warn "cannot tell whether $caller may see every job, because slurmdbd does not show its PrivateData. $remedy"
    fi
    private=$(say "$private" | grep -vx jobs | tr '\n' ' ')
    [ -z "${private% }" ] || warn "PrivateData also hides part of these from $caller: ${private% }. $remedy"
}
