// Preloaded into a program that runs in lockstep, so that its clocks count only its own time.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

// Before glibc 2.34 only a program that links libdl has it.
#pragma weak dlsym

#define SECOND INT64_C(1000000000)

// A thread that read the clock less than this long ago cannot have lost much time since.
#define SHORT_GAP 100000
// As `LONGEST_WAKING` in credit.rs, by which the launcher settles each turn.
#define LONGEST_WAKING 300000

// Times are in nanoseconds.
struct shared {
    // The launcher writes these, and only while the program is stopped. See `Clock::resume` in clock.rs.
    int64_t resumed, due;
    // The counts of one thread when the turn began. In the first turn all are 0, and they fit any thread.
    int64_t thread, cpu, sleeps, delay, slices;
    // The most that any process has been shown.
    int64_t latest;
};

static volatile struct shared *shared;
static int (*real_clock_gettime)(clockid_t, struct timespec *);

__attribute__((constructor)) static void start(void) {
    if (dlsym) real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    const char *path = getenv("LLAMATRACK_CLOCK");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) return;
    void *page = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (page != MAP_FAILED) shared = page;
    close(file);
}

static int64_t nanoseconds(struct timespec time) {
    // Some callers sleep "for ever" with the largest number that they can write.
    return time.tv_sec > 4 * SECOND ? 4 * SECOND * SECOND : time.tv_sec * SECOND + time.tv_nsec;
}

static struct timespec timespec_of(int64_t time) { return (struct timespec){time / SECOND, time % SECOND}; }

static int read_real(clockid_t clock, struct timespec *time) {
    return real_clock_gettime ? real_clock_gettime(clock, time) : (int)syscall(SYS_clock_gettime, clock, time);
}

static int counts_pauses(clockid_t clock) {
    return clock >= 0 && clock != CLOCK_PROCESS_CPUTIME_ID && clock != CLOCK_THREAD_CPUTIME_ID;
}

// How long this thread has waited for a core in the present turn, unless that was only the cost of waking.
static int64_t delay_in_turn(void) {
    char text[64] = {0}, *next = text;
    int error = errno, file = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    syscall(SYS_read, file, text, sizeof text - 1);
    syscall(SYS_close, file);
    errno = error;
    int64_t counts[3] = {0};
    for (int index = 0; index < 3 && *next; next++) {
        if (*next < '0') index++;
        else counts[index] = 10 * counts[index] + *next - '0';
    }
    int64_t delay = counts[1] - shared->delay;
    return delay > LONGEST_WAKING * (counts[2] - shared->slices) && delay > 0 ? delay : 0;
}

// How much of the present turn has been lost to other programs by `now`, as far as this thread can tell.
static int64_t lost_in_turn(int64_t resumed, int64_t now) {
    static __thread __attribute__((tls_model("initial-exec"))) int64_t last_look, last_turn, lost;
    if (resumed != last_turn) lost = 0;
    int is_fresh = resumed == last_turn && now - last_look < SHORT_GAP;
    last_turn = resumed, last_look = now;
    if (is_fresh || (shared->thread && shared->thread != syscall(SYS_gettid))) return lost;
    // Until a thread first sleeps, all its time off the processor is lost.
    struct rusage usage;
    struct timespec cpu;
    int has_stayed_awake = shared->thread && getrusage(RUSAGE_THREAD, &usage) == 0 && usage.ru_nvcsw == shared->sleeps;
    if (has_stayed_awake && read_real(CLOCK_THREAD_CPUTIME_ID, &cpu) == 0) {
        lost = now - resumed - (nanoseconds(cpu) - shared->cpu);
    } else {
        lost = delay_in_turn();
    }
    return lost;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (!shared || !counts_pauses(clock)) return read_real(clock, time);
    int64_t resumed, now, own;
    // A pause may fall between any two of these lines.
    do {
        resumed = shared->resumed;
        if (read_real(clock, time) != 0) return -1;
        struct timespec steady = *time;
        if (clock != CLOCK_MONOTONIC) read_real(CLOCK_MONOTONIC, &steady);
        now = nanoseconds(steady);
        own = shared->due + (now - resumed) - lost_in_turn(resumed, now);
    } while (resumed != shared->resumed);
    // The launcher may find more time lost than was known here, but a clock must not go back.
    int64_t latest = shared->latest;
    while (own > latest && !__atomic_compare_exchange_n(&shared->latest, &latest, own, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    *time = timespec_of(nanoseconds(*time) - now + (own > latest ? own : latest));
    return 0;
}

int gettimeofday(struct timeval *time, void *zone) {
    if (zone) syscall(SYS_gettimeofday, NULL, zone);
    struct timespec now;
    if (clock_gettime(CLOCK_REALTIME, &now) != 0) return -1;
    // The header says that this is never null, but the kernel allows it.
    struct timeval *volatile wanted = time;
    if (wanted) *wanted = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return 0;
}

// A sleep lasts until the program's own clock says so. It would otherwise be over sooner by every pause.
int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *rest) {
    struct timespec now;
    int is_valid = time->tv_sec >= 0 && time->tv_nsec >= 0 && time->tv_nsec < SECOND;
    if (!is_valid || !counts_pauses(clock) || clock_gettime(clock, &now) != 0) {
        return syscall(SYS_clock_nanosleep, clock, flags, time, rest) == 0 ? 0 : errno;
    }
    int64_t end = nanoseconds(*time) + (flags & TIMER_ABSTIME ? 0 : nanoseconds(now));
    int error = 0;
    do {
        struct timespec left = timespec_of(end > nanoseconds(now) ? end - nanoseconds(now) : 0);
        if (syscall(SYS_nanosleep, &left, NULL) != 0) error = errno;
        clock_gettime(clock, &now);
    } while (!error && nanoseconds(now) < end);
    if (error && rest && !(flags & TIMER_ABSTIME)) {
        *rest = timespec_of(end > nanoseconds(now) ? end - nanoseconds(now) : 0);
    }
    return error;
}

// The C library's own versions of these three do not come through `clock_nanosleep`.
int nanosleep(const struct timespec *time, struct timespec *rest) {
    int error = clock_nanosleep(CLOCK_MONOTONIC, 0, time, rest);
    if (error) errno = error;
    return error ? -1 : 0;
}

int usleep(useconds_t microseconds) {
    struct timespec time = timespec_of(microseconds * INT64_C(1000));
    return nanosleep(&time, NULL);
}

unsigned sleep(unsigned seconds) {
    struct timespec time = {seconds, 0};
    return nanosleep(&time, &time) == 0 ? 0 : (unsigned)time.tv_sec;
}

// A wait on a condition may always end with no cause, and its caller then looks at the clock and waits again.
static int wake_early(pthread_mutex_t *mutex) {
    pthread_mutex_unlock(mutex);
    usleep(100);
    return pthread_mutex_lock(mutex);
}

// C++'s `wait_for` comes here with a deadline by the program's own clock, which by the system's is long past.
int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock, const struct timespec *end) {
    int (*real)(pthread_cond_t *, pthread_mutex_t *, clockid_t, const struct timespec *) =
        dlsym ? dlsym(RTLD_NEXT, "pthread_cond_clockwait") : NULL;
    struct timespec own, system;
    if (clock_gettime(clock, &own) != 0 || read_real(clock, &system) != 0) return EINVAL;
    struct timespec shifted = timespec_of(nanoseconds(*end) + nanoseconds(system) - nanoseconds(own));
    return real ? real(condition, mutex, clock, &shifted) : wake_early(mutex);
}
