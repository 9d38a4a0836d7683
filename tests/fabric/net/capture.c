// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Each frame is wrapped in an ERF record. That is how InfiniBand captures are stored,
 * and the form that every release of Wireshark opens.
 */

#include <linux/module.h>
#include <linux/vmalloc.h>

#include "engine.h"
#include "net/capture.h"
#include "net/wire.h"

#define PCAP_MAGIC		0xa1b2c3d4
#define LINKTYPE_ERF		197
#define ERF_TYPE_INFINIBAND	21
#define ERF_VARYING_LENGTH	0x04

struct file_header {
	u32 magic;
	u16 major, minor;
	u32 reserved[2];
	u32 snaplen;
	u32 linktype;
};

struct record {
	u32 seconds, microseconds;
	u32 stored_len, original_len;
	struct {
		__le64 time;	/* seconds, with 32 bits of fraction */
		u8 type;
		u8 flags;
		__be16 record_len;
		__be16 losses;
		__be16 wire_len;
	} __packed erf;
} __packed;

/* The buffer is only appended to, and is replaced under both locks. */
static DEFINE_MUTEX(buffer_lock);
static struct capture {
	void *buffer;
	size_t size, used;
	bool running, smps;
	u64 packets, missed;
} capture;

static void fill_record(struct record *record, u32 len)
{
	struct timespec64 now;

	ktime_get_real_ts64(&now);
	*record = (struct record) {
		.seconds = now.tv_sec,
		.microseconds = now.tv_nsec / NSEC_PER_USEC,
		.stored_len = sizeof(record->erf) + len,
		.original_len = sizeof(record->erf) + len,
		.erf = {
			.time = cpu_to_le64((u64)now.tv_sec << 32 |
					    div_u64((u64)now.tv_nsec << 32, NSEC_PER_SEC)),
			.type = ERF_TYPE_INFINIBAND,
			.flags = ERF_VARYING_LENGTH,
			.record_len = cpu_to_be16(sizeof(record->erf) + len),
			.wire_len = cpu_to_be16(len),
		},
	};
}

void ibf_capture_packet(const struct ibf_packet *pkt)
{
	struct record *record;
	u32 len;

	if (!capture.running || (ibf_packet_is_smp(pkt) && !capture.smps))
		return;
	len = ibf_wire_len(pkt);
	/* Nothing after the first miss, so that the file has no holes. */
	if (capture.missed || sizeof(*record) + len > capture.size - capture.used) {
		capture.missed++;
		return;
	}
	record = capture.buffer + capture.used;
	fill_record(record, len);
	ibf_wire_encode(pkt, record + 1);
	capture.used += sizeof(*record) + len;
	capture.packets++;
}

/* Discards the previous capture. size must have room for the file's header. */
int ibf_capture_start(size_t size, bool smps)
{
	struct file_header *header = vmalloc(size);
	struct capture other = {
		.buffer = header,
		.size = size,
		.used = sizeof(*header),
		.running = true,
		.smps = smps,
	};

	if (!header)
		return -ENOMEM;
	*header = (struct file_header) {
		.magic = PCAP_MAGIC,
		.major = 2,
		.minor = 4,
		.snaplen = U16_MAX,
		.linktype = LINKTYPE_ERF,
	};
	mutex_lock(&buffer_lock);
	spin_lock_irq(&ibf_lock);
	swap(capture, other);
	spin_unlock_irq(&ibf_lock);
	mutex_unlock(&buffer_lock);
	vfree(other.buffer);
	return 0;
}

void ibf_capture_stop(void)
{
	capture.running = false;
}

void ibf_capture_show(struct seq_file *file)
{
	seq_printf(file, "running=%d packets=%llu missed=%llu\n", capture.running, capture.packets,
		   capture.missed);
}

static ssize_t capture_read(struct file *file, char __user *to, size_t len, loff_t *pos)
{
	ssize_t result;
	size_t used;

	mutex_lock(&buffer_lock);
	spin_lock_irq(&ibf_lock);
	used = capture.used;
	spin_unlock_irq(&ibf_lock);
	result = simple_read_from_buffer(to, len, pos, capture.buffer, used);
	mutex_unlock(&buffer_lock);
	return result;
}

const struct file_operations ibf_capture_fops = {
	.owner = THIS_MODULE,
	.read = capture_read,
};

void ibf_capture_exit(void)
{
	vfree(capture.buffer);
}
