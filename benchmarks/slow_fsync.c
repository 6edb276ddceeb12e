/* Loaded with LD_PRELOAD, this makes every flush to disk take 2 ms more. */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int flush_slowly(long call, int file) {
    struct timespec left = {0, 2000000};
    while (nanosleep(&left, &left)) {
    }
    return syscall(call, file);
}

int fsync(int file) { return flush_slowly(SYS_fsync, file); }

int fdatasync(int file) { return flush_slowly(SYS_fdatasync, file); }
