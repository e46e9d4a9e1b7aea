# shellcheck shell=sh disable=SC2317
# The far end of a link. It needs a POSIX shell and the tools that toybox, busybox and macOS share.
#
# A request is one line: the command's id, then shell code that calls the functions below. The reply is what that
# code prints, then a line with the id and the exit status. When the requests end, so does all that was started here.

id=$1
# A request spells a line break with this.
nl='
'
root=${XDG_CACHE_HOME:-$HOME/.cache}/llamatrack-target
[ -w /data/local/tmp ] && root=/data/local/tmp/llamatrack
kept=$root/kept
# The nodes of a cluster share one home.
sessions=$root/sessions-$(uname -n)
own=$sessions/$$.$id
stopwatch='' pin='' runner=''

# Perl is part of Debian and its kin, where `time` is not. It reports as toybox does.
# shellcheck disable=SC2016
perl_stopwatch='
use Config;
($getrusage, $clock_gettime, $prctl) = map { /^x86_64-linux(?!.*x32)/ ? (98, 228, 157)
    : /^(aarch64|riscv64)-linux/ ? (165, 113, 167) : /^arm.*linux/ ? (77, 263, 172) : exit 1 } $Config{archname};
sub ask { my $answer = "\0" x 256; syscall($_[0], $_[1], $answer) == 0 or exit 1; unpack "l!5", $answer }
sub children {
    opendir my $all, "/proc";
    grep { my $stat; /^\d+$/ && open($stat, "/proc/$_/stat") && (<$stat> =~ /.*\) . (\d+)/)[0] == $$ } readdir $all;
}
sub now { my @time = ask($clock_gettime, 1); $time[0] + $time[1] / 1e9 }
# Orphans become our children, so that their time and memory count.
syscall($prctl, 36, 1, 0, 0, 0);
$start = now();
$job = fork // exit 1;
if (!$job) { setpgrp; $SIG{INT} = $SIG{QUIT} = "DEFAULT"; exec @ARGV; exit 127 }
waitpid $job, 0;
($status, $wall) = ($?, now() - $start);
kill 9, -$job;
# What has left the group comes to us as its parents die.
1 while kill(9, children()) && wait() > 0;
@used = ask($getrusage, -1);
printf STDERR "Command terminated by signal %d\n", $status & 127 if $status & 127;
printf STDERR "Real time (s): %.6f\nUser time (s): %d.%06d\nSystem time (s): %d.%06d\nMax RSS (KiB): %d\n", $wall, @used;
exit $status >> 8;
'

# Runs a command as the leader of a process group, and tells on standard error what it took.
# shellcheck disable=SC2086
timed() {
    case $stopwatch in
    perl) $pin perl -e "$perl_stopwatch" "$@" ;;
    toybox) $pin toybox time -v setsid "$@" ;;
    gnu) $pin env time -f "Real time (s): %e${nl}User time (s): %U${nl}System time (s): %S${nl}Max RSS (KiB): %M" setsid "$@" ;;
    bsd) $pin env time -l perl -e 'setpgrp; exec @ARGV' "$@" ;;
    esac
}

# Finds the finest stopwatch, and has it time a command that takes 16 MiB.
try_stopwatches() {
    for stopwatch in perl toybox gnu bsd; do
        LC_ALL=C timed dd if=/dev/zero of=/dev/null bs=16777216 count=1 2>"$own/usage" && break
    done
    echo "$stopwatch"
    cat "$own/usage"
}

# Prints what the machine is, as lines of `name: value`.
describe() {
    echo "root: $root${nl}home: $PWD${nl}host: $(uname -n)${nl}system: $(uname -s)${nl}machine: $(uname -m)"
    echo "bits: $(getconf LONG_BIT)${nl}cores: $(unset OMP_NUM_THREADS OMP_THREAD_LIMIT; nproc || getconf _NPROCESSORS_ONLN)"
    echo "android: $(getprop ro.product.model)${nl}serial: $(getprop ro.serialno)${nl}soc: $(getprop ro.soc.model)"
    echo "installation: $(cat /etc/machine-id)"
    cat /proc/cpuinfo /proc/meminfo || sysctl machdep.cpu.brand_string hw.memsize
    nvidia-smi --query-gpu=compute_cap,name,driver_version --format=csv,noheader | sed 's/^/gpu: /'
    return 0
} 2>/dev/null

# Prints the kind and the temperature of each part that tells one.
temperatures() {
    for zone in /sys/class/thermal/thermal_zone*; do
        read -r kind <"$zone/type" && read -r heat <"$zone/temp" && echo "$kind $heat"
    done
    return 0
} 2>/dev/null

# Whether the session with this folder still runs. Its pid may have gone to a stranger.
lives() {
    name=${1##*/}
    grep -q "${name#*.}" "/proc/${name%.*}/cmdline" || ps -p "${name%.*}" -o args= | grep -q "${name#*.}"
} 2>/dev/null

# The pids of a session's job, with those that have left its group. It needs Linux's /proc.
members() {
    grep -l "LLAMATRACK_JOB=${1##*/}" /proc/[0-9]*/environ | cut -d/ -f3
} 2>/dev/null

kill_members() {
    for _ in 1 2 3 4 5 6 7 8 9; do
        pids=$(members "$1")
        [ -n "$pids" ] || break
        # shellcheck disable=SC2086
        kill -9 $pids
    done
} 2>/dev/null

# Fails if another session has the machine. Each shows its claim before it looks, so two can never both succeed.
take_turn() {
    : >"$own/turn"
    for other in "$sessions"/*; do
        [ "$other" = "$own" ] && continue
        name=${other##*/}
        # A link of our own command may have broken without this end hearing of it.
        [ "${name#*.}" = "$id" ] && lives "$other" && kill -9 "${name%.*}" && stop "$other"
        if ! lives "$other"; then
            kill_members "$other"
            remove "$other"
        elif [ -e "$other/turn" ]; then
            rm "$own/turn"
            return 1
        fi
    done
}

remove() {
    rm -rf "$@" 2>/dev/null || { chmod -R u+w "$@" && rm -rf "$@"; }
}

# Writes the next $2 bytes of the requests to the file $1. It takes them all even if the disk is full.
receive() {
    echo "receiving $count" >"$own/state"
    head -c "$2" | { cat >"$1" || { cat >/dev/null && false; }; } && echo busy >"$own/state"
}

checksum() {
    sha256sum <"$1" 2>/dev/null || shasum -a 256 <"$1"
}

# Makes the folder $own/new the entry $1, with a note of its size. It is on the disk before it has its name, in case the power fails.
keep() {
    du -sk "$own/new" >"$own/new/.whole" && { sync -f "$own/new" 2>/dev/null || sync; } && remove "$kept/$1" &&
        touch "$own/new/.whole" && mv "$own/new" "$kept/$1"
}

# Prints those of the entries that are not there as they came, and marks the others as used.
lacking() {
    for entry; do
        if changed=$(find "$kept/$entry"/* -newer "$kept/$entry/.whole" 2>/dev/null) && [ -z "$changed" ]; then
            touch "$kept/$entry"
        else
            echo "$entry"
        fi
    done
}

# Prints the disk's free KiB, then the KiB and the name of each entry, the last used first.
inventory() (
    cd "$kept" && df -Pk . | tail -n 1 || exit
    # shellcheck disable=SC2045
    for entry in $(ls -t); do
        { read -r size _ <"$entry/.whole"; } 2>/dev/null || size=0
        echo "$size $entry"
    done
)

# Starts the script $own/job. Its end is told on standard error, where it cannot fall into a reply.
start() {
    rm -f "$own/pid" "$own/status"
    : >"$own/out"
    : >"$own/err"
    {
        timed sh "$own/job" 2>"$own/usage" 3>&-
        echo $? >"$own/status"
        echo "$id ended" >&3
    } </dev/null >/dev/null 2>&1 &
    runner=$!
}

# Prints the /proc/PID/stat of each of the job's processes.
processes() {
    for member in $(members "$own"); do cat "/proc/$member/stat"; done
    return 0
} 2>/dev/null

# Ends the job of the session $1, or else ours.
stop() {
    read -r leader <"${1-$own}/pid" && kill -9 "-$leader"
    kill_members "${1-$own}"
    return 0
} 2>/dev/null

# Clears up after a job that has ended, and prints its exit status and what it took.
finish() {
    wait "$runner"
    runner=''
    stop
    rm -f "$own/pid"
    cat "$own/status" "$own/usage" && rm "$own/job"
}

# Ends a session that has the machine and has heard nothing for a minute or so, as when a cable is pulled.
watch_link() {
    trap 'kill $!; exit' TERM
    while kill -0 $$; do
        sleep 45 &
        wait
        before=${state-}
        read -r state <"$own/state"
        [ "${state% *}" = receiving ] && state="$state $(du -sk "$own")"
        # A shell that waits for the rest of a file acts on no signal, so its turn is given up for it.
        [ "$state" = "$before" ] && [ "$state" != busy ] && [ -e "$own/turn" ] && kill $$ && rm "$own/turn"
    done
} </dev/null >/dev/null 2>&1 3>&-

leave() {
    trap : HUP PIPE TERM
    kill "$watcher"
    # A job that has only just started has no pid yet.
    for _ in 1 2 3 4 5 6 7 8 9; do
        [ -n "$runner" ] || break
        stop
        [ -e "$own/status" ] && break
        sleep 1
    done
    remove "$own"
} >/dev/null 2>&1

serve() {
    (umask 077 && mkdir -p "$kept" "$own") || exit
    exec 3>&2
    watch_link &
    watcher=$!
    trap leave EXIT
    trap exit HUP PIPE TERM
    count=0 status=0
    while echo "$count" >"$own/state" && echo "$nl$id $status" && IFS= read -r request; do
        # Bytes that were meant for a file must never be run.
        [ "${request%% *}" = "$id" ] || exit
        echo busy >"$own/state"
        eval "${request#* }" 2>&1
        status=$? count=$((count + 1))
    done
    exit
}

serve
