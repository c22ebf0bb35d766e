# Write a slurm.conf from what scontrol shows of the settings, the nodes and the partitions.
BEGIN { print "# Rebuilt from scontrol, which also shows the defaults." }

$1 == "PreemptMode" { cluster_mode = $3 }

$2 == "=" && NF >= 3 && is_set($3) {
    if ($1 ~ /^(Priority|FairShare|SelectType|Preempt|AccountingStorage(Enforce|TRES)|(Def|Max)MemPer)/ ||
        $1 ~ /^(Scheduler(Type|Parameters)|ClusterName|Licenses|PrivateData|GresTypes|JobRequeue|JobDefaults)$/ ||
        $1 ~ /^(DependencyParameters|EnforcePartLimits|JobSubmitPlugins|OverTimeLimit|TopologyPlugin)$/)
        print ($1 == "JobDefaults" ? spaced($3) : $1 "=" $3)
}

/^NodeName=/ {
    print pairs("NodeName CPUTot:CPUs Boards Sockets CoresPerSocket ThreadsPerCore RealMemory MemSpecLimit TmpDisk " \
        "CoreSpecCount Weight AvailableFeatures:Features Gres")
}

/^PartitionName=/ {
    print pairs("PartitionName Nodes Default State QoS:QOS PriorityTier PriorityJobFactor MaxTime DefaultTime MinNodes " \
        "MaxNodes MaxCPUsPerNode OverSubscribe ExclusiveUser LLN PreemptMode GraceTime OverTimeLimit DefMemPerCPU " \
        "DefMemPerNode MaxMemPerCPU MaxMemPerNode JobDefaults SelectTypeParameters TRESBillingWeights AllowGroups " \
        "AllowAccounts AllowQos DenyAccounts DenyQos")
}

function is_set(value) { return value != "" && value !~ /^(\(null\)|N\/A|NONE|none|UNLIMITED)$/ }

function spaced(list) {
    gsub(/,/, " ", list)
    return list
}

# Each of `wanted` is a key, and after a colon its name in slurm.conf. Free text comes last, so the first value counts.
function pairs(wanted,    shown, count, key, i, names, name, value, kept) {
    for (i = NF; i > 0; i--) shown[substr($i, 1, index($i, "=") - 1)] = substr($i, index($i, "=") + 1)
    if (shown["PreemptMode"] == cluster_mode) shown["PreemptMode"] = "" # the partition has none of its own
    if (shown["Boards"] == 1) shown["Boards"] = ""
    count = split(wanted, key, " ")
    for (i = 1; i <= count; i++) {
        names = split(key[i], name, ":")
        value = shown[name[1]]
        if (name[1] == "Gres") gsub(/\(S:[^)]*\)/, "", value)
        if (value == "" || i > 1 && (!is_set(value) || value == "ALL" && name[1] ~ /^Allow/)) continue
        kept = kept (i > 1 ? " " : "") (name[1] == "JobDefaults" ? spaced(value) : name[names] "=" value)
    }
    return kept
}
