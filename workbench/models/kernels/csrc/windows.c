/* What a compiler expects of Windows' C library. Zig would take over a minute to build that one. */
#ifdef WINDOWS_WITHOUT_LIBC
#include <stddef.h>

int DllMainCRTStartup(void *library, unsigned reason, void *reserved) { return 1; }

/* A stack grows a page at a time, so this touches each page of a large frame of rax bytes. */
__attribute__((naked)) void ___chkstk_ms(void) {
    __asm__("push %rax; push %rcx; lea 24(%rsp), %rcx;"
            "1: cmp $4096, %rax; jb 2f;"
            "sub $4096, %rcx; test %rcx, (%rcx); sub $4096, %rax; jmp 1b;"
            "2: sub %rax, %rcx; test %rcx, (%rcx);"
            "pop %rcx; pop %rax; ret");
}

void *memset(void *to, int byte, size_t count) {
    void *at = to;
    __asm__ volatile("rep stosb" : "+D"(at), "+c"(count) : "a"(byte) : "memory");
    return to;
}

void *memcpy(void *to, const void *from, size_t count) {
    void *at = to;
    __asm__ volatile("rep movsb" : "+D"(at), "+S"(from), "+c"(count) : : "memory");
    return to;
}
#endif
