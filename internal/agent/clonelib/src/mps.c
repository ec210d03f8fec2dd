/*
 * NVIDIA's device plugin and its DRA driver tell a container where the MPS server is, in variables that begin with CUDA_MPS_.
 * A job has the environment of its submitter and not that of slurmd, so it would not find the server, and could not use the GPU.
 *
 * So in slurmstepd, the call that starts a task adds those variables, unless the job has set them itself.
 */
#if defined(__x86_64__)
#define SYS_execve 59
#elif defined(__aarch64__)
#define SYS_execve 221
#endif

#define PREFIX "CUDA_MPS_"
#define MOST 16

extern char *program_invocation_short_name;
extern char **environ;
long syscall(long, ...);
char *strdup(const char *);
unsigned long strcspn(const char *, const char *);
int strncmp(const char *, const char *, unsigned long);

static char *variables[MOST];
static int count;

/* slurmstepd later overwrites its name and its environment. */
__attribute__((constructor)) static void remember(void)
{
	if (strncmp(program_invocation_short_name, "slurmstepd", 10))
		return;
	for (char **each = environ; each && *each && count < MOST; each++)
		if (!strncmp(*each, PREFIX, sizeof(PREFIX) - 1) && (variables[count] = strdup(*each)))
			count++;
}

static int has_name_of(char *const environment[], const char *variable)
{
	for (; *environment; environment++)
		if (!strncmp(*environment, variable, strcspn(variable, "=") + 1))
			return 1;
	return 0;
}

int execve(const char *path, char *const args[], char *const environment[])
{
	unsigned long length = 0;

	if (!count || !environment)
		return syscall(SYS_execve, path, args, environment);
	while (environment[length])
		length++;

	/* This may run between fork and exec, where malloc is not safe. */
	char *joined[length + count + 1];

	for (unsigned long i = 0; i < length; i++)
		joined[i] = environment[i];
	for (int i = 0; i < count; i++)
		if (!has_name_of(environment, variables[i]))
			joined[length++] = variables[i];
	joined[length] = 0;
	return syscall(SYS_execve, path, args, joined);
}
