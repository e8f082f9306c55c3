// Preloaded into a server, to freeze its data volume without privileges. While the file named by
// FREEZE_FLAG exists, a call that would change or sync a file blocks, as it does after fsfreeze.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static void wait_until_thawed(void) {
    int saved_errno = errno;
    while (access(getenv("FREEZE_FLAG"), F_OK) == 0) usleep(1000);
    errno = saved_errno;
}

// The server's log goes to standard output, which is not on the volume.
static int is_on_volume(int fd) {
    struct stat status;
    return fd > STDERR_FILENO && fstat(fd, &status) == 0 &&
           (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
}

#define WRAP(type, name, parameters, arguments, condition)             \
    type name parameters {                                             \
        if (condition) wait_until_thawed();                            \
        return ((__typeof__(&name))dlsym(RTLD_NEXT, #name))arguments;  \
    }

WRAP(ssize_t, write, (int fd, const void *data, size_t len), (fd, data, len), is_on_volume(fd))
WRAP(ssize_t, writev, (int fd, const struct iovec *slices, int count), (fd, slices, count),
     is_on_volume(fd))
WRAP(ssize_t, pwrite64, (int fd, const void *data, size_t len, off64_t offset),
     (fd, data, len, offset), is_on_volume(fd))
WRAP(int, fsync, (int fd), (fd), is_on_volume(fd))
WRAP(int, fdatasync, (int fd), (fd), is_on_volume(fd))
WRAP(int, ftruncate64, (int fd, off64_t len), (fd, len), is_on_volume(fd))
WRAP(int, fallocate, (int fd, int mode, off_t offset, off_t len), (fd, mode, offset, len), 1)
WRAP(int, fallocate64, (int fd, int mode, off64_t offset, off64_t len), (fd, mode, offset, len), 1)
WRAP(int, rename, (const char *from, const char *to), (from, to), 1)
WRAP(int, unlink, (const char *path), (path), 1)
