// Preloaded into a program that exits without waiting for the thread that writes its log. It does the waiting.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// It gives up after about two seconds.
#define PAUSE_NS 200000
#define MOST_LOOKS 10000

// AddressSanitizer refuses to start behind another library unless it is told this.
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

// The start of one of a thread's files in /proc. It is empty if that cannot be read.
static const char *text_of(int thread, const char *name) {
    static char text[256];
    int file = openat(thread, name, O_RDONLY | O_CLOEXEC);
    ssize_t count = read(file, text, sizeof text - 1);
    close(file);
    text[count > 0 ? count : 0] = 0;
    return text;
}

// Workers that spin until the end have never written, and a logger with nothing left sleeps in another call.
static int is_writing(int thread) {
    if (strstr(text_of(thread, "io"), "\nsyscw: 0\n")) return 0;
    const char *call = text_of(thread, "syscall");
    long number = 0;
    for (const char *digit = call; *digit >= '0' && *digit <= '9'; digit++) number = 10 * number + *digit - '0';
    return strstr(call, "running") || number == SYS_write || number == SYS_writev;
}

static int is_any_writing(void) {
    DIR *threads = opendir("/proc/self/task");
    if (!threads) return 0;
    int is_found = 0;
    for (struct dirent *entry; !is_found && (entry = readdir(threads));) {
        int thread = openat(dirfd(threads), entry->d_name, O_RDONLY | O_CLOEXEC);
        is_found = is_writing(thread);
        close(thread);
    }
    closedir(threads);
    return is_found;
}

__attribute__((destructor)) static void linger(void) {
    for (int looks = 0; looks < MOST_LOOKS && is_any_writing(); looks++) {
        nanosleep(&(struct timespec){0, PAUSE_NS}, NULL);
    }
}
