// Keeps the library's static objects, which are mostly LLVM's, from being
// destroyed at exit. A daemon thread may still be compiling then, and so may
// one whose caller was interrupted.

/// CMakeLists.txt has the linker put this in place of __cxa_atexit.
// NOLINTNEXTLINE(misc-use-internal-linkage)
int skipDestructor(void (*)(void *), void *, void *) asm("__wrap___cxa_atexit");
int skipDestructor(void (*)(void *), void *, void *) { return 0; }
