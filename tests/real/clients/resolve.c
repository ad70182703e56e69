/* Prints each address that getaddrinfo gives for a name. Exits with 2 if there is no such name,
   as getent does, and with 1 on any other failure. */
#include <netdb.h>
#include <stdio.h>

int main(int argc, char **argv) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    char host[64];

    if (argc != 2) return 1;
    int error = getaddrinfo(argv[1], NULL, &hints, &found);
    if (error) {
        fprintf(stderr, "%s\n", gai_strerror(error));
        return error == EAI_NONAME ? 2 : 1;
    }
    for (; found; found = found->ai_next) {
        if (getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof host, NULL, 0, NI_NUMERICHOST))
            return 1;
        puts(host);
    }
    return 0;
}
