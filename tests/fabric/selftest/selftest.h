/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A kernel consumer with no will of its own: it calls the verbs that verbs.py tells it to. */
#ifndef IBF_SELFTEST_H
#define IBF_SELFTEST_H

#include <rdma/ib_verbs.h>

#define MAX_WORDS 160

enum kind { NONE, DEVICE, PD, CQ, SRQ, QP, AH, BUFFER, ATTACH, MR };

struct object {
	enum kind kind;
	struct ib_device *device;
	union {
		struct ib_event_handler handler;
		struct ib_pd *pd;
		struct ib_cq *cq;
		struct ib_srq *srq;
		struct ib_qp *qp;
		struct ib_ah *ah;
		struct ib_mr *mr;
		struct {
			u8 *bytes;
			u32 size;
			u64 dma;
		} buffer;
		struct {
			struct ib_qp *qp;
			union ib_gid mgid;
			u16 mlid;
		} attach;
	};
};

/* One line of a request: a name, then numbers, then perhaps a colon and text. */
struct call {
	u64 numbers[MAX_WORDS];
	int count;
	int taken;
	const char *text;
};

struct command {
	const char *name;
	int (*run)(struct call *call);
};

extern const struct command object_commands[], work_commands[];

/* The next number, or 0 if there are no more. */
static inline u64 take(struct call *call)
{
	return call->taken < call->count ? call->numbers[call->taken++] : 0;
}

struct object *take_object(struct call *call, enum kind kind);
int take_bytes(struct call *call, void *to, size_t room);
__printf(1, 2) void reply(const char *fmt, ...);
struct ib_device *find_device(const char *name);
void destroy_objects(struct ib_device *device);

#endif
