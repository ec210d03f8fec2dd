/*
 * Slurm pins jobs to cores by the machine's numbers, and takes the machine for its own. In a Pod that has no cores of its own, every
 * worker would pin its jobs to the machine's first cores, which the kubelet reserves. Slurm has no setting that turns pinning off on one node.
 *
 * So in slurmstepd, the two calls that pin do nothing, unless SLURMGATE_PIN_CORES is set. Jobs do not load this library.
 */
#define RTLD_NEXT ((void *)-1)
#define AT_FDCWD (-100)
#define EPERM 1

#if defined(__x86_64__)
#define SYS_sched_setaffinity 203
#define SYS_openat 257
#define SYS_read 0
#define SYS_close 3
#define SYS_setresuid 117
#elif defined(__aarch64__)
#define SYS_sched_setaffinity 122
#define SYS_openat 56
#define SYS_read 63
#define SYS_close 57
#define SYS_setresuid 147
#endif

extern char *program_invocation_short_name;
void *dlsym(void *, const char *) __attribute__((weak));
long syscall(long, ...);
int *__errno_location(void);
unsigned geteuid(void);
long atol(const char *);
int snprintf(char *, unsigned long, const char *, ...);
char *strstr(const char *, const char *);
char *getenv(const char *);
char *strrchr(const char *, int);
int strcmp(const char *, const char *);
int strncmp(const char *, const char *, unsigned long);

static int is_step_daemon, unpins;

/* slurmstepd later overwrites its name and its environment. */
__attribute__((constructor)) static void decide(void)
{
	const char *pin = getenv("SLURMGATE_PIN_CORES");

	is_step_daemon = !strncmp(program_invocation_short_name, "slurmstepd", 10);
	unpins = is_step_daemon && !(pin && *pin);
}

/* It returns zero if the process is gone. */
static long user_of(int pid)
{
	char text[512];
	const char *line;
	long fd, length;

	snprintf(text, sizeof(text), "/proc/%d/status", pid);
	fd = syscall(SYS_openat, AT_FDCWD, text, 0);
	length = syscall(SYS_read, fd, text, sizeof(text) - 1);
	syscall(SYS_close, fd);
	text[length > 0 ? length : 0] = 0;
	line = strstr(text, "\nUid:");
	return line ? atol(line + 5) : 0;
}

/* This is how task/affinity pins. Without CAP_SYS_NICE, root may not pin a user's task, and the job would fail. The user may. */
int sched_setaffinity(int pid, unsigned long size, const void *cpus)
{
	long result, user;

	if (unpins)
		return 0;
	result = syscall(SYS_sched_setaffinity, pid, size, cpus);
	if (!result || !is_step_daemon || *__errno_location() != EPERM || geteuid())
		return result;
	user = user_of(pid);
	/* The bare call changes only this thread. */
	if (!user || syscall(SYS_setresuid, -1L, user, -1L)) {
		*__errno_location() = EPERM;
		return -1;
	}
	result = syscall(SYS_sched_setaffinity, pid, size, cpus);
	syscall(SYS_setresuid, -1L, 0L, -1L);
	return result;
}

typedef int (*opener)(const char *, int, ...);

/* ConstrainCores pins by writing to a job's cpuset.cpus. */
static int open_with(opener *next, const char *symbol, const char *path, int flags, int mode)
{
	const char *name = unpins && path ? strrchr(path, '/') : 0;

	if (name && (flags & 3) && !strcmp(name, "/cpuset.cpus"))
		path = "/dev/null";
	if (!*next && dlsym)
		*next = dlsym(RTLD_NEXT, symbol);
	return *next ? (*next)(path, flags, mode) : syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int open(const char *path, int flags, int mode)
{
	static opener next;

	return open_with(&next, "open", path, flags, mode);
}

int open64(const char *path, int flags, int mode)
{
	static opener next;

	return open_with(&next, "open64", path, flags, mode);
}
