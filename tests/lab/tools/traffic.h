/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef TRAFFIC_H
#define TRAFFIC_H

#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <linux/types.h>

#define MAX_ADDRESSES	8192
#define SOCKET_BUFFER	(64 << 20)

union address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

/* Set by SIGTERM, which also interrupts a blocked system call */
extern volatile sig_atomic_t stopping;

const char *text_option(const char *name, const char *fallback);
__u64 number_option(const char *name, __u64 fallback);
int address_option(const char *name, union address *addresses);
int device_option(void);

int open_socket(int family, int type);
int open_listener(int type);
void set_option(int fd, int level, int name, int value);
void increment(__u8 *bytes, size_t len);

__u64 now_ms(void);
bool report_due(void);

void pattern_fill(__u64 *words, size_t len, __u64 index);
bool pattern_holds(const __u64 *words, size_t len, __u64 index);

void tcp_send(void);
void tcp_receive(void);
void udp_send(void);
void udp_receive(void);
void frame_send(void);
void frame_receive(void);
void path_receive(void);
void stamp_send(void);
void stamp_receive(void);
void rds_send(void);
void rds_receive(void);

#endif
