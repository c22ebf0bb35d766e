# Read what sacct prints, with `mark` after each of the `fields`. For each job, print its submit time, its id and the
# number of the record, and then its fields with bars between them and without private text.
BEGIN {
    width = split(fields, heading, ",")
    for (i = 1; i <= width; i++) column[heading[i]] = i
    learn_options()
    while ((getline line < ENVIRON["SETTINGS"]) > 0) learn_words(line, site_words)
    FS = mark
    at = 1
}

{
    # A line break within a field becomes a character that no kept value may have. Only the start of a value matters.
    if (length(value[at]) < 65536) value[at] = value[at] (is_open ? "\001" : "") $1
    for (i = 2; i <= NF; i++) value[++at] = $i
    is_open = at > 1 && at <= width
    if (at > width + 1 || at > width && value[at] != "") exit
    if (at > width) print_job()
    if (!is_open) value[at = 1] = ""
}

END {
    if (at == 1) exit
    print "sacct printed a record that is cut off or has too many fields." | "cat >&2"
    exit 1
}

function print_job(    i, name, row) {
    if ("JobName" in column) {
        name = value[column["User"]] mark value[column["JobName"]]
        if (!(name in name_number)) name_number[name] = ++names
        value[column["JobName"]] = "j" name_number[name]
    }
    if ("Licenses" in column) sub(/[|].*/, "", value[column["Licenses"]])
    for (i = 1; i <= width; i++) {
        if (heading[i] == "SubmitLine") {
            value[i] = scheduling_options(value[i], row)
        } else if (value[i] ~ /[\001-\037|]/) {
            gsub(/[\001-\037]/, " ", value[i])
            if (heading[i] != "Constraints") gsub(/[|]/, " ", value[i])
        }
        row = row "|" value[i]
    }
    print value[column["Submit"]] "|" value[column["JobIDRaw"]] "|" (++records) row
}
