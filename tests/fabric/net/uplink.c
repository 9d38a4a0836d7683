// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The far port has a stand-in here, a node with one port. In each direction flows a
 * stream of frames, each after a big-endian 16-bit length. A frame of one byte gives
 * the speed of the sender's port, or 0 if that is dark; any other is a packet.
 */

#include <linux/kfifo.h>
#include <linux/module.h>
#include <linux/vmalloc.h>

#include "engine.h"
#include "net/switch.h"
#include "net/uplink.h"
#include "net/wire.h"

#define QUEUE_SIZE	SZ_4M
#define QUEUE_BUSY	SZ_256K		/* above this, senders wait as for link credits */
#define LIFETIME_NS	(2 * NSEC_PER_SEC)	/* of a queue that does not move */
#define CHUNK		SZ_32K

struct frame {
	__be16 len;
	u8 bytes[IBF_MAX_FRAME];
} __packed;

static DECLARE_WAIT_QUEUE_HEAD(readers);

static struct {
	struct ibf_node node;
	struct ibf_port ports[2];
	u8 our_speed;		/* as last told to the far end */

	struct kfifo queue;	/* to the far end; exists while the file is open for reading */
	bool reading;
	bool stuck;
	struct ibf_timer lifetime;
	struct frame out;

	bool writing;
	struct frame in;
	u32 in_len;

	u64 sent, received, dropped, malformed;
} uplink;

static struct ibf_port *const far_port = &uplink.ports[1];

static bool send_frame(u32 len, u32 reserve)
{
	uplink.out.len = cpu_to_be16(len);
	len += sizeof(uplink.out.len);
	if (!uplink.reading || kfifo_avail(&uplink.queue) < len + reserve)
		return false;
	kfifo_in(&uplink.queue, (void *)&uplink.out, len);
	if (kfifo_len(&uplink.queue) == len)
		wake_up_interruptible(&readers);
	return true;
}

static void send_speed(void)
{
	uplink.out.bytes[0] = uplink.our_speed;
	send_frame(1, 0);
}

static void see_light(struct ibf_port *port, bool lit)
{
	u8 speed = lit ? port->peer->node->speed : 0;

	if (speed == uplink.our_speed)
		return;
	uplink.our_speed = speed;
	send_speed();
}

static void send_packet(struct ibf_port *port, struct ibf_packet *pkt)
{
	ibf_wire_encode(pkt, uplink.out.bytes);
	/* Packets leave room for news of the link, which must not be lost. */
	if (!send_frame(ibf_wire_len(pkt), CHUNK)) {
		uplink.dropped++;
		return;
	}
	uplink.sent++;
	if (uplink.stuck || kfifo_len(&uplink.queue) < QUEUE_BUSY)
		return;
	ibf_job_park_running();
	if (!ibf_timer_running(&uplink.lifetime))
		ibf_timer_start(&uplink.lifetime, LIFETIME_NS);
}

/* As on a real switch, a peer that takes nothing stops holding up its senders. */
static void lifetime_expired(struct ibf_timer *timer)
{
	uplink.stuck = true;
	ibf_jobs_unpark();
}

static void queue_moved(void)
{
	uplink.stuck = false;
	if (kfifo_len(&uplink.queue) >= QUEUE_BUSY) {
		ibf_timer_start(&uplink.lifetime, LIFETIME_NS);
		return;
	}
	ibf_timer_stop(&uplink.lifetime);
	ibf_jobs_unpark();
}

static void receive_speed(u8 speed)
{
	bool was_lit = uplink.node.powered;

	if (speed)
		uplink.node.speed = speed;
	ibf_node_power(&uplink.node, speed);
	/* The far end may have started after our last word. */
	if (speed && !was_lit)
		send_speed();
}

static void receive_frame(u32 len)
{
	struct ibf_packet pkt;

	if (len == 1) {
		receive_speed(uplink.in.bytes[0]);
	} else if (!ibf_wire_decode(&pkt, uplink.in.bytes, len)) {
		uplink.malformed++;
	} else if (far_port->state != IB_PORT_DOWN) {
		uplink.received++;
		ibf_link_send(far_port, &pkt);
	}
}

/* The size of the frame coming in, as far as it is known yet. */
static u32 incoming_size(void)
{
	const u32 header = sizeof(uplink.in.len);

	return uplink.in_len < header ? header : header + be16_to_cpu(uplink.in.len);
}

static int receive_bytes(const u8 *bytes, u32 len)
{
	while (len) {
		u32 part = min(len, incoming_size() - uplink.in_len);

		if (incoming_size() > sizeof(uplink.in))
			return -EPROTO;
		memcpy((u8 *)&uplink.in + uplink.in_len, bytes, part);
		uplink.in_len += part;
		bytes += part;
		len -= part;
		if (uplink.in_len == incoming_size()) {
			uplink.in_len = 0;
			receive_frame(be16_to_cpu(uplink.in.len));
		}
	}
	return 0;
}

static ssize_t uplink_write(struct file *file, const char __user *from, size_t len, loff_t *pos)
{
	u8 *chunk = file->private_data;
	int err;

	len = min_t(size_t, len, CHUNK);
	if (copy_from_user(chunk, from, len))
		return -EFAULT;
	/* A little at a time, so that receivers get their interrupts before their rings run dry. */
	for (size_t done = 0; done < len; done += SZ_4K) {
		spin_lock_irq(&ibf_lock);
		err = receive_bytes(chunk + done, min_t(size_t, len - done, SZ_4K));
		spin_unlock_irq(&ibf_lock);
		if (err)
			return err;
	}
	return len;
}

static ssize_t uplink_read(struct file *file, char __user *to, size_t len, loff_t *pos)
{
	u8 *chunk = file->private_data;

	if (wait_event_interruptible(readers, !kfifo_is_empty(&uplink.queue)))
		return -ERESTARTSYS;
	spin_lock_irq(&ibf_lock);
	len = kfifo_out(&uplink.queue, chunk, min_t(size_t, len, CHUNK));
	queue_moved();
	spin_unlock_irq(&ibf_lock);
	return copy_to_user(to, chunk, len) ? -EFAULT : len;
}

static int begin_direction(bool reading, void *queue)
{
	if (reading ? uplink.reading : uplink.writing)
		return -EBUSY;
	if (reading) {
		uplink.reading = true;
		kfifo_init(&uplink.queue, queue, QUEUE_SIZE);
		send_speed();
	} else {
		uplink.writing = true;
		uplink.in_len = 0;
	}
	return 0;
}

/* One reader and one writer at a time. Each has a chunk to copy through; the queue follows it. */
static int uplink_open(struct inode *inode, struct file *file)
{
	bool reading = file->f_mode & FMODE_READ;
	int err;

	if (reading && (file->f_mode & FMODE_WRITE))
		return -EINVAL;
	file->private_data = vmalloc(CHUNK + (reading ? QUEUE_SIZE : 0));
	if (!file->private_data)
		return -ENOMEM;
	spin_lock_irq(&ibf_lock);
	err = begin_direction(reading, file->private_data + CHUNK);
	spin_unlock_irq(&ibf_lock);
	if (err)
		vfree(file->private_data);
	return err ?: stream_open(inode, file);
}

static int uplink_release(struct inode *inode, struct file *file)
{
	spin_lock_irq(&ibf_lock);
	if (file->f_mode & FMODE_READ) {
		uplink.reading = false;
		kfifo_reset(&uplink.queue);
		queue_moved();
	} else {
		uplink.writing = false;
		receive_speed(0);
	}
	spin_unlock_irq(&ibf_lock);
	vfree(file->private_data);
	return 0;
}

const struct file_operations ibf_uplink_fops = {
	.owner = THIS_MODULE,
	.open = uplink_open,
	.read = uplink_read,
	.write = uplink_write,
	.release = uplink_release,
};

/* Moves this end of the cable to an HCA's port, or with NULL to a free port of the switch. */
int ibf_uplink_connect(struct ibf_port *port)
{
	ibf_link_disconnect(far_port);
	if (!port)
		return ibf_switch_connect(far_port);
	ibf_link_disconnect(port);
	ibf_link_connect(port, far_port);
	return 0;
}

void ibf_uplink_show(struct seq_file *file)
{
	seq_printf(file, "up=%d sent=%llu received=%llu dropped=%llu malformed=%llu\n",
		   far_port->state != IB_PORT_DOWN, uplink.sent, uplink.received, uplink.dropped,
		   uplink.malformed);
}

static const struct ibf_node_ops uplink_ops = {
	.receive = send_packet,
	.light = see_light,
};

void ibf_uplink_init(void)
{
	uplink.node.ops = &uplink_ops;
	uplink.node.num_ports = 1;
	uplink.node.ports = uplink.ports;
	ibf_port_init(&uplink.node, 1);
	ibf_timer_init(&uplink.lifetime, lifetime_expired);
}

void ibf_uplink_exit(void)
{
	spin_lock_irq(&ibf_lock);
	ibf_link_disconnect(far_port);
	spin_unlock_irq(&ibf_lock);
}
