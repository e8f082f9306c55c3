// Preloaded into a server, to trace and to delay its file calls. A test controls it through files
// in the server's working directory:
//
//   trace    While it exists, each file call of the main thread is appended to it.
//   frozen   A symbolic link. While it exists, a call on any path below its target waits.
//   waiting  Created when a call begins to wait.

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

// This file's own calls use `syscall`, so that they are not intercepted.
static int read_link(const char *path, char *target) {
    long len = syscall(SYS_readlinkat, AT_FDCWD, path, target, PATH_MAX - 1);
    target[len < 0 ? 0 : len] = 0;
    return len > 0;
}

static void append_to_file(const char *path, int flags, const char *text) {
    long descriptor = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_APPEND | flags, 0600);
    if (descriptor < 0) return;
    syscall(SYS_write, descriptor, text, strlen(text));
    syscall(SYS_close, descriptor);
}

static void intercept_path(const char *function, const char *path) {
    int saved_errno = errno;
    char text[PATH_MAX + 32];
    if (syscall(SYS_gettid) == getpid()) {
        snprintf(text, sizeof text, "%s %s\n", function, path);
        append_to_file("trace", 0, text);
    }
    while (read_link("frozen", text) && strncmp(path, text, strlen(text)) == 0 &&
           !strstr(path, "/../")) {
        append_to_file("waiting", O_CREAT, "");
        usleep(2000);
    }
    errno = saved_errno;
}

// Sockets, pipes and epoll instances have no path.
static void intercept_descriptor(const char *function, int descriptor) {
    int saved_errno = errno;
    char link[32], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (read_link(link, path) && path[0] == '/') intercept_path(function, path);
    errno = saved_errno;
}

#define NEXT(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))
#define WRAP(intercept, subject, type, function, parameters, ...) \
    type function parameters {                                    \
        intercept(#function, subject);                            \
        return NEXT(function)(__VA_ARGS__);                       \
    }
#define ON_PATH(...) WRAP(intercept_path, path, __VA_ARGS__)
#define ON_FD(...) WRAP(intercept_descriptor, fd, __VA_ARGS__)

int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    intercept_path("open64", path);
    return NEXT(open64)(path, flags, mode);
}

ON_PATH(FILE *, fopen, (const char *path, const char *mode), path, mode)
ON_PATH(DIR *, opendir, (const char *path), path)
ON_PATH(int, mkdir, (const char *path, mode_t mode), path, mode)
ON_PATH(int, unlink, (const char *path), path)
ON_PATH(int, rename, (const char *path, const char *to), path, to)
ON_PATH(int, linkat, (int at, const char *path, int to_at, const char *to, int flags), at, path, to_at, to, flags)
ON_PATH(char *, realpath, (const char *path, char *resolved), path, resolved)
ON_PATH(ssize_t, readlink, (const char *path, char *target, size_t len), path, target, len)
ON_PATH(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *out), at, path, flags, mask, out)
ON_PATH(int, statvfs, (const char *path, struct statvfs *out), path, out)
ON_PATH(locale_t, newlocale, (int mask, const char *path, locale_t base), mask, path, base)
ON_PATH(int, getaddrinfo, (const char *path, const char *service, const struct addrinfo *hints, struct addrinfo **out), path, service, hints, out)

ON_FD(ssize_t, read, (int fd, void *buffer, size_t len), fd, buffer, len)
ON_FD(ssize_t, pread64, (int fd, void *buffer, size_t len, off64_t offset), fd, buffer, len, offset)
ON_FD(ssize_t, write, (int fd, const void *buffer, size_t len), fd, buffer, len)
ON_FD(ssize_t, writev, (int fd, const struct iovec *slices, int count), fd, slices, count)
ON_FD(int, fsync, (int fd), fd)
ON_FD(int, fdatasync, (int fd), fd)
ON_FD(int, ftruncate64, (int fd, off64_t len), fd, len)
ON_FD(int, fallocate, (int fd, int mode, off_t offset, off_t len), fd, mode, offset, len)
ON_FD(int, flock, (int fd, int operation), fd, operation)
ON_FD(int, close, (int fd), fd)
