// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Becomes udev's daemon, with the control socket that systemd would give it.
 *
 * On a socket of its own, the daemon asks for a client's credentials only after
 * accept(). It ignores a command that was sent in between, and udevadm still
 * reports success.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define FIRST_PASSED_FD	3

static int control_socket(void)
{
	struct sockaddr_un name = { AF_UNIX, "/run/udev/control" };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
	int on = 1;

	mkdir("/run/udev", 0755);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) ||
	    bind(fd, (struct sockaddr *)&name, sizeof(name)) || listen(fd, SOMAXCONN))
		err(1, "%s", name.sun_path);
	return fd;
}

int main(void)
{
	char pid[16];

	if (dup2(control_socket(), FIRST_PASSED_FD) < 0)
		err(1, "dup2");
	snprintf(pid, sizeof(pid), "%d", getpid());
	setenv("LISTEN_PID", pid, 1);
	setenv("LISTEN_FDS", "1", 1);

	/* The daemon and udevadm are one program with two names. */
	execlp("udevadm", "systemd-udevd", NULL);
	err(1, "udevadm");
}
