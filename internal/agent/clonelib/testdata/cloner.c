/* Starts a child as slurmd does to read a user's environment, and says what became of it. With an argument, it asks for other namespaces. */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

static char stack[1 << 20];

/* The target does not exist, so a call that reaches the kernel mounts nothing. */
static int mount_proc(void) { return mount("proc", "/nonexistent/proc", "proc", 0, NULL); }

static int child(void *code)
{
	if (mount_proc() != 0)
		return 1;
	return getpgrp() == getpid() ? *(int *)code : 2;
}

int main(int argc, char **argv)
{
	int code = 7, status;
	int pid = clone(child, stack + sizeof stack, SIGCHLD | (argc > 1 ? CLONE_NEWNET : CLONE_NEWPID | CLONE_NEWNS), &code);

	if (pid == -1) {
		printf("clone: %s", strerror(errno));
		return 0;
	}
	waitpid(pid, &status, 0);
	printf("child: %d, parent's mount: %d", WEXITSTATUS(status), mount_proc());
	return 0;
}
