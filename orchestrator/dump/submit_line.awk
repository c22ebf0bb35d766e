# Keep only the scheduling options of a SubmitLine.
#
# Slurm joins the arguments with spaces and quotes nothing. So reading ends at the first word that may be the script,
# and at --wrap. After an option with free text, such as --comment, what looks like an option may be more of that text.
# From there on, a value that holds names is kept only if the site's settings or the job's other fields have them too.

# A name ends in = if the option needs a value, and in ? if it may have one. Its letter follows a colon.
function learn_options() {
    declare("^[0-9]+([-,:][0-9]+)*[kKmMgGtT]?[bB]?$",
        "nodes=:N ntasks=:n cpus-per-task=:c cpus-per-gpu= mincpus= mem= mem-per-cpu= mem-per-gpu= tmp= time=:t " \
        "time-min= ntasks-per-node= tasks-per-node= ntasks-per-core= ntasks-per-socket= ntasks-per-gpu= " \
        "sockets-per-node= cores-per-socket= threads-per-core= core-spec=:S thread-spec= segment= priority=")
    declare("^[-+]?[0-9]*$", "nice?")
    declare("^[][0-9,:%@*-]+$", "array=:a switches= extra-node-info=:B")
    declare("^((after(any|ok|notok|corr|burstbuffer)?(:[0-9_+*]+)+|singleton|[0-9_]+)[,?]?)+$", "dependency=:d")
    declare("^([0-9:+/.T-]|now|today|tomorrow|midnight|noon|teatime|[AP]M|[ap]m|(second|minute|hour|day|week)s?)+$",
        "begin=:b deadline=")
    declare("^[][A-Za-z0-9_.,:@*&|()+=-]+$",
        "partition=:p account=:A qos=:q reservation= constraint=:C prefer= licenses=:L nodelist=:w exclude=:x " \
        "distribution=:m hint= gres-flags= kill-on-invalid-dep=", "names")
    declare("^((gres/|license/)?[A-Za-z0-9_.:=+-]+,?)+$",
        "gres= gpus=:G gpus-per-node= gpus-per-task= gpus-per-socket= tres-per-task=", "names")
    declare("^(user|mcs|topo|off|expedite|[0-9]*)$",
        "exclusive? oversubscribe:s overcommit:O contiguous spread-job use-min-nodes hold:H requeue? no-requeue " \
        "no-kill?:k immediate?:I")
    declare("",
        "wrap= comment= job-name=:J output=:o error=:e input=:i chdir=:D workdir= export= export-file= mail-user= " \
        "mail-type= wckey= extra= bb= bbf= container= container-id= nodefile=:F clusters=:M cluster= open-mode= " \
        "cluster-constraint= signal= uid= gid= mcs-label= network= profile= acctg-freq= cpu-freq= gpu-freq= " \
        "cpu-bind= cpu_bind= gpu-bind= mem-bind= tres-bind= mpi= batch= delay-boot= wait-all-nodes= prolog= epilog= " \
        "task-prolog= task-epilog= parsable quiet:Q verbose:v wait:W reboot ignore-pbs get-user-env? propagate? " \
        "pty? x11? label:l unbuffered:u preserve-env:E kill-on-bad-exit?:K no-shell bell no-bell exact overlap? " \
        "multi-prog quit-on-interrupt disable-status:X bcast? stepmgr")
    learn_words("yes no gpu gres license cpu block cyclic plane pack nopack multithread nomultithread compute memory " \
        "bound enforce disable binding", site_words)
}

# `pattern` is what a value must look like to be kept. It is empty for the options that are dropped.
function declare(pattern, list, kind,    count, entry, i, name, part) {
    count = split(list, entry, " ")
    for (i = 1; i <= count; i++) {
        if (split(entry[i], part, ":") == 1) part[2] = ""
        name = part[1]
        sub(/[=?]$/, "", name)
        takes[name] = substr(part[1], length(name) + 1)
        shape[name] = pattern
        holds[name] = kind
        if (part[2] != "") name_of_letter[part[2]] = name
    }
}

function learn_words(text, known,    count, word) {
    for (count = split(tolower(text), word, /[^a-z0-9]+/); count > 0; count--) known[word[count]]
}

# A short number may follow a known word, as in a node's name, or stand for an amount.
function has_only_known_words(text, record,    count, word, stem) {
    for (count = split(tolower(text), word, /[^a-z0-9]+/); count > 0; count--) {
        stem = word[count]
        sub(/[0-9][0-9]?[0-9]?[0-9]?[kmgt]?$/, "", stem)
        if (stem == "" || stem in site_words || word[count] in site_words) continue
        if ((tolower(record) "|") !~ ("[^a-z0-9]" word[count] "[^a-z0-9]")) return 0
    }
    return 1
}

function is_kept(name, text, in_doubt, record) {
    if (shape[name] == "" || text !~ shape[name]) return 0
    return !in_doubt || holds[name] != "names" || has_only_known_words(text, record)
}

# Slurm accepts any start of a name that fits only one option. The result is "" for none, and "?" for several.
function full_name(start,    name, found) {
    if (start in takes) return start
    for (name in takes) if (index(name, start) == 1) found = found == "" ? name : "?"
    return found
}

function scheduling_options(line, record,    count, word, i, kept, name, spelt, text, is_joined, rest, in_doubt) {
    count = split(line, word, /[ ]/)
    kept = word[1]
    sub(/.*\//, "", kept)
    if (kept !~ /^(sbatch|srun|salloc)$/) return ""
    for (i = 2; i <= count; i++) {
        rest = ""
        if (word[i] == ":") { # the next part of a heterogeneous job
            kept = kept " :"
            continue
        } else if (match(word[i], /^--[a-z][a-z0-9_-]*/)) {
            spelt = substr(word[i], 1, RLENGTH)
            text = substr(word[i], RLENGTH + 1)
            is_joined = sub(/^=/, "", text)
            if (text != "" && !is_joined) break
            name = full_name(substr(spelt, 3))
            if (name == "" && is_joined) { # the option of a plugin
                in_doubt = 1
                continue
            }
            if (is_joined) spelt = spelt "="
        } else if (word[i] ~ /^-[A-Za-z]/) {
            spelt = substr(word[i], 1, 2)
            name = name_of_letter[substr(spelt, 2)]
            text = substr(word[i], 3)
            if (name != "" && takes[name] == "") { # several letters may share one dash
                rest = text
                text = ""
            }
            is_joined = text != ""
        } else break
        if (name == "" || name == "?" || name == "wrap") break
        if (takes[name] == "=" && !is_joined) {
            spelt = spelt " "
            text = word[++i]
        }
        if (is_kept(name, text, in_doubt, record)) kept = kept " " spelt text
        else if (takes[name] == "=" || is_joined) in_doubt = 1
        if (rest ~ /^[A-Za-z]/) word[i--] = "-" rest
        else if (rest != "") break
    }
    return kept
}
