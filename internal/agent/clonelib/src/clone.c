/*
 * For sbatch --export=NONE, slurmd runs "su - USER" in new PID and mount namespaces, to read that user's environment.
 * Without CAP_SYS_ADMIN the kernel refuses those, and slurmd exits with "fatal: clone: Operation not permitted".
 *
 * This library has slurmd use a plain fork instead, as Slurm does itself on a machine where namespaces are turned off.
 * It changes nothing where the kernel allows the namespaces, and nothing for any other call of clone or mount.
 *
 * It includes no header and links to no library, so that one build loads with any release of glibc or musl.
 */
#define RTLD_NEXT ((void *)-1)
#define EPERM 1
#define SIGCHLD 17
#define CLONE_NEWNS 0x00020000
#define CLONE_NEWPID 0x20000000

/* Before glibc 2.34, dlsym is in libdl. slurmd has that, and a weak symbol lets programs without it start. */
void *dlsym(void *, const char *) __attribute__((weak));
int __clone(int (*)(void *), void *, int, void *, ...) __attribute__((weak));
int *__errno_location(void);
long syscall(long, ...);
int fork(void);
int setpgid(int, int);
void _exit(int) __attribute__((noreturn));

#if defined(__x86_64__)
#define SYS_mount 165
#elif defined(__aarch64__)
#define SYS_mount 40
#endif

static int forked;

int clone(int (*child)(void *), void *stack, int flags, void *arg, void *parent_tid, void *tls, void *child_tid)
{
	int (*next)(int (*)(void *), void *, int, void *, ...) = dlsym ? dlsym(RTLD_NEXT, "clone") : __clone;
	int pid = next(child, stack, flags, arg, parent_tid, tls, child_tid);

	if (pid != -1 || *__errno_location() != EPERM || flags != (SIGCHLD | CLONE_NEWPID | CLONE_NEWNS))
		return pid;
	pid = fork();
	if (pid == 0) {
		forked = 1;
		/* slurmd ends what the user's login scripts have left by killing this process group. */
		setpgid(0, 0);
		_exit(child(arg));
	}
	return pid;
}

/* The child mounts a /proc for its PID namespace. It has none, so the container's /proc is right. */
int mount(const char *source, const char *target, const char *type, unsigned long flags, const void *data)
{
	return forked ? 0 : syscall(SYS_mount, source, target, type, flags, data);
}
