// Preloaded into a server, to stand in for the parts of the machine that a test may not change.
// Paths are relative to the server's working directory.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define NEXT(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

// `localhost` is ::1 and then 127.0.0.1, which is the order that most machines give.
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **result) {
    if (strcmp(name, "localhost") != 0) return NEXT(getaddrinfo)(name, service, hints, result);
    int error = NEXT(getaddrinfo)("::1", service, hints, result);
    return error ? error : NEXT(getaddrinfo)("127.0.0.1", service, hints, &(*result)->ai_next);
}

// With SHIM_NO_IPV6 set, the kernel lacks IPv6.
int socket(int domain, int type, int protocol) {
    if (domain == AF_INET6 && getenv("SHIM_NO_IPV6")) {
        errno = EAFNOSUPPORT;
        return -1;
    }
    return NEXT(socket)(domain, type, protocol);
}

// /var/run/NAME is opened as NAME.
int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (strncmp(path, "/var/run/", strlen("/var/run/")) == 0) path += strlen("/var/run/");
    return NEXT(open64)(path, flags, mode);
}

// The system log is the file `syslog`, with lines of the form `<PRIORITY>IDENT: MESSAGE`.
static const char *syslog_ident;
static int syslog_facility;

void openlog(const char *ident, int options, int facility) {
    syslog_ident = ident;
    syslog_facility = facility;
}

void syslog(int priority, const char *format, ...) {
    FILE *file = fopen("syslog", "a");
    fprintf(file, "<%d>%s: ", syslog_facility | priority, syslog_ident);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fputc('\n', file);
    fclose(file);
}
