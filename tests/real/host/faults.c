/* Preloaded into keyway. Once the file "fault" exists in its working folder, the call named in
 * FAULT_CALL fails with FAULT_ERRNO on the threads whose name starts with FAULT_THREAD. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define REAL(call) ((__typeof__(&call))dlsym(RTLD_NEXT, #call))

static int fails(const char *call) {
    const char *failing = getenv("FAULT_CALL"), *prefix = getenv("FAULT_THREAD");
    char thread[16] = "";
    if (!failing || strcmp(call, failing) != 0 || access("fault", F_OK) != 0) return 0;
    prctl(PR_GET_NAME, thread);
    if (strncmp(thread, prefix, strlen(prefix)) != 0) return 0;
    errno = atoi(getenv("FAULT_ERRNO"));
    return 1;
}

int recvmmsg(int socket, struct mmsghdr *messages, unsigned count, int flags, struct timespec *timeout) {
    return fails("recvmmsg") ? -1 : REAL(recvmmsg)(socket, messages, count, flags, timeout);
}

int sendmmsg(int socket, struct mmsghdr *messages, unsigned count, int flags) {
    return fails("sendmmsg") ? -1 : REAL(sendmmsg)(socket, messages, count, flags);
}

/* Rust panics when it cannot read the clock. It fails once, so that only one part dies. */
int clock_gettime(clockid_t clock, struct timespec *time) {
    if (clock == CLOCK_MONOTONIC && fails("clock_gettime") && unlink("fault") == 0) return -1;
    return REAL(clock_gettime)(clock, time);
}
