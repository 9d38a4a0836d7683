// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Sends traffic that a receiver can check. lab/load/traffic.py drives it.
 *
 * Usage: traffic COMMAND [NAME=VALUE]...
 *
 * The files that implement the commands list their options, and all take cpu=. Every command
 * reports in lines of NAME=VALUE words, of which the last is the latest; a
 * receiver's first line means that it is ready. SIGTERM ends a run in order.
 */
#include "traffic.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#define REPORT_INTERVAL_MS	50

volatile sig_atomic_t stopping;
static char **options;

/* An option without a @fallback is required. */
const char *text_option(const char *name, const char *fallback)
{
	size_t len = strlen(name);

	for (char **option = options; *option; option++)
		if (!strncmp(*option, name, len) && (*option)[len] == '=')
			return *option + len + 1;
	if (!fallback)
		errx(2, "%s= is missing", name);
	return fallback;
}

__u64 number_option(const char *name, __u64 fallback)
{
	const char *text = text_option(name, "");
	char *end;
	__u64 value = strtoull(text, &end, 0);

	if (*end)
		errx(2, "%s=%s is no number", name, text);
	return *text ? value : fallback;
}

int device_option(void)
{
	const char *name = text_option("dev", "ib0");
	int index = if_nametoindex(name);

	if (!index)
		err(1, "%s", name);
	return index;
}

/* Adds one to a big-endian number. */
void increment(__u8 *bytes, size_t len)
{
	while (len && !++bytes[len - 1])
		len--;
}

static union address parse_address(const char *text)
{
	union address address = { .in6.sin6_port = htons(number_option("port", 0)) };

	if (inet_pton(AF_INET, text, &address.in.sin_addr) == 1) {
		address.any.sa_family = AF_INET;
	} else if (inet_pton(AF_INET6, text, &address.in6.sin6_addr) == 1) {
		address.any.sa_family = AF_INET6;
		address.in6.sin6_scope_id = device_option();
	} else {
		errx(2, "%s is no IP address", text);
	}
	return address;
}

/*
 * Reads a list of addresses with commas between, each of which stands for
 * spread= consecutive ones, all with port=. Returns how many that makes.
 */
int address_option(const char *name, union address *addresses)
{
	char *list = strdupa(text_option(name, ""));
	int count = 0;

	for (char *text = strtok(list, ","); text; text = strtok(NULL, ",")) {
		union address next = parse_address(text);

		for (int left = number_option("spread", 1); left; left--) {
			if (count == MAX_ADDRESSES)
				errx(2, "too many addresses");
			addresses[count++] = next;
			if (next.any.sa_family == AF_INET)
				increment((__u8 *)&next.in.sin_addr, sizeof(next.in.sin_addr));
			else
				increment(next.in6.sin6_addr.s6_addr, sizeof(next.in6.sin6_addr));
		}
	}
	return count;
}

void set_option(int fd, int level, int name, int value)
{
	if (setsockopt(fd, level, name, &value, sizeof(value)))
		err(1, "socket option %d at level %d", name, level);
}

int open_socket(int family, int type)
{
	int fd = socket(family, type, 0);

	if (fd < 0)
		err(1, "socket");
	return fd;
}

/* A socket bound to port= on every address, IPv4 and IPv6 */
int open_listener(int type)
{
	struct sockaddr_in6 any = {
		.sin6_family = AF_INET6,
		.sin6_port = htons(number_option("port", 0)),
	};
	int fd = open_socket(AF_INET6, type);

	if (bind(fd, (struct sockaddr *)&any, sizeof(any)))
		err(1, "bind");
	return fd;
}

__u64 now_ms(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return ts.tv_sec * 1000ULL + ts.tv_nsec / 1000000;
}

bool report_due(void)
{
	static __u64 last;
	__u64 now = now_ms();

	if (now - last < REPORT_INTERVAL_MS)
		return false;
	last = now;
	return true;
}

/* No two words are alike, so data that is misplaced or stale shows too. */
static __u64 pattern_word(__u64 index)
{
	return (index + 1) * 0x9e3779b97f4a7c15ULL;
}

/* Fills @len bytes, rounded up to whole words, with the pattern from word @index on. */
void pattern_fill(__u64 *words, size_t len, __u64 index)
{
	for (size_t i = 0; i * sizeof(*words) < len; i++)
		words[i] = pattern_word(index + i);
}

bool pattern_holds(const __u64 *words, size_t len, __u64 index)
{
	size_t whole = len / sizeof(*words);
	__u64 last = pattern_word(index + whole);

	for (size_t i = 0; i < whole; i++)
		if (words[i] != pattern_word(index + i))
			return false;
	return !memcmp(&words[whole], &last, len % sizeof(*words));
}

static void choose_cpu(void)
{
	cpu_set_t cpus;

	if (!*text_option("cpu", ""))
		return;
	CPU_ZERO(&cpus);
	CPU_SET(number_option("cpu", 0), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		err(1, "cpu=");
}

static void on_sigterm(int signum)
{
	stopping = signum;
}

static const struct {
	const char *name;
	void (*run)(void);
} commands[] = {
	{ "tcp-send", tcp_send },	{ "tcp-receive", tcp_receive },
	{ "udp-send", udp_send },	{ "udp-receive", udp_receive },
	{ "frame-send", frame_send },	{ "frame-receive", frame_receive },
	{ "rds-send", rds_send },	{ "rds-receive", rds_receive },
	{ "stamp-send", stamp_send },	{ "stamp-receive", stamp_receive },
	{ "path-receive", path_receive },
	{}
};

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_handler = on_sigterm };

	sigaction(SIGTERM, &action, NULL);
	setlinebuf(stdout);
	for (int i = 0; argc > 1 && commands[i].name; i++) {
		if (!strcmp(argv[1], commands[i].name)) {
			options = argv + 2;
			choose_cpu();
			commands[i].run();
			return 0;
		}
	}
	errx(2, "usage: traffic {tcp,udp,frame,rds,stamp,path}-{send,receive} [NAME=VALUE]...");
}
