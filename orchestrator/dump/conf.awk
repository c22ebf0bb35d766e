# Copy the slurm.conf SOURCE, the gres.conf beside it and all that they include into the folder STAGE, without comments,
# secrets and paths. Lines keep their numbers. The exit status is 3 unless the files describe the whole of CLUSTER.
BEGIN {
    is_taken["slurm.conf"] = is_taken["gres.conf"] = 1
    source = ENVIRON["SOURCE"]
    copy(source, copy_of[source] = "slurm.conf")
    if (lacks_files || !("nodename" in given) || !("partitionname" in given)) exit 3
    gsub(/"/, "", given["clustername"])
    if (given["clustername"] != "" && tolower(given["clustername"]) != tolower(ENVIRON["CLUSTER"])) exit 3
    gres = folder_of(source) "gres.conf"
    if (matches(gres, "") != "") copy(gres, "gres.conf")
    exit
}

function folder_of(path) {
    sub(/[^\/]*$/, "", path)
    return path
}

# The readable files that a path names, one on each line. The characters in `wild` keep their meaning for the shell.
function matches(path, wild,    i, character, quoted, command, line, found) {
    for (i = 1; i <= length(path); i++) {
        character = substr(path, i, 1)
        quoted = quoted (index(wild, character) ? "" : "\\") character
    }
    command = "for f in " quoted "; do [ -f \"$f\" ] && [ -r \"$f\" ] && printf \"%s\\n\" \"$f\"; done"
    while ((command | getline line) > 0) found = found (found == "" ? "" : "\n") line
    close(command)
    return found
}

function copy(path, name,    count, lines, line, i, pending, out) {
    while ((getline line < path) > 0) lines[++count] = line
    close(path)
    out = ENVIRON["STAGE"] "/" name
    printf "" > out
    for (i = 1; i <= count; i++) {
        line = lines[i]
        if (i == 1) sub(/^\357\273\277/, "", line)
        if (match(" " line, /[^\\]#/)) line = substr(line, 1, RSTART - 1)
        sub(/[ \t\r]+$/, "", line)
        line = pending line
        pending = ""
        if (sub(/\\$/, "", line) && i < count) {
            pending = line
            line = ""
        }
        print (tolower(line) ~ /^[ \t]*include[ \t]/ ? include(line, folder_of(path)) : public_part(line)) > out
    }
    if (close(out)) exit 1
}

# Copy the files that an Include line names, and return the lines that include the copies.
function include(line, folder,    count, paths, i, name, lines) {
    sub(/^[ \t]*[A-Za-z]+[ \t]+/, "", line)
    gsub(/"/, "", line)
    gsub(/%c/, ENVIRON["CLUSTER"], line)
    count = split(matches((line ~ /^\// ? "" : folder) line, "*?[]-"), paths, "\n")
    if (!count && line !~ /[*?]/) lacks_files = 1
    for (i = 1; i <= count; i++) {
        if (!(paths[i] in copy_of)) {
            if (++copies > 200) exit 3
            copy(paths[i], copy_of[paths[i]] = new_name(paths[i]))
        }
        lines = lines (i > 1 ? "\n" : "") "Include " copy_of[paths[i]]
    }
    return lines
}

# A copy keeps its base name, unless the dump has another use for that.
function new_name(path,    name, number) {
    sub(/.*\//, "", path)
    gsub(/^[.-]|[^A-Za-z0-9_.+-]/, "_", path)
    if (path ~ /\.(txt|gz|sacct)$/) path = path ".conf"
    for (name = path; name in is_taken; name = (++number + 1) "-" path) continue
    is_taken[name]
    return name
}

function public_part(line,    key, value, kept) {
    while (match(line, /^[ \t]*[A-Za-z][A-Za-z0-9_.]*[ \t]*=[ \t]*/)) {
        key = substr(line, 1, RLENGTH)
        line = substr(line, RLENGTH + 1)
        # A space may follow the =, but before another key it stands for an empty value.
        if (key ~ /[ \t]$/ && line ~ /^[A-Z][A-Za-z]*=/ && tolower(key) !~ /pass|parameters|tres/) value = ""
        else value = match(line, /^("[^"]*"|[^ \t]*)/) ? substr(line, 1, RLENGTH) : ""
        line = substr(line, length(value) + 1)
        gsub(/[ \t=]/, "", key)
        given[tolower(key)] = value
        if (!is_private(tolower(key), tolower(value))) kept = kept (kept == "" ? "" : " ") key "=" value
    }
    return kept
}

function is_private(key, value) {
    if (key ~ /^(file|multiplefiles)$/) return 0 # gres.conf counts devices by their files
    if (key ~ /tres/) return 0 # a licence may be called a token
    if (key ~ /pass|secret|token|key$|^auth|^cert|^tls|^jobcomp|^mail|storage(backup|external)?host/) return 1
    if (key ~ /storage(user|loc|param)|^(reason|comment|extra)$|prog(ram)?$|(pro|epi)log(slurmctld)?$/) return 1
    return value ~ /(^|[=,:" ])\// || value ~ /(pass|passwd|password|secret|token|key)=/
}
