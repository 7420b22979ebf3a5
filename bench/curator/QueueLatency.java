import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.recipes.queue.DistributedQueue;
import org.apache.curator.framework.recipes.queue.QueueBuilder;
import org.apache.curator.framework.recipes.queue.QueueConsumer;

/** One session puts an item on an empty queue, on which another waits. */
final class QueueLatency implements Workload {
    @Override
    public void run(Trial t) throws Exception {
        BlockingQueue<byte[]> delivered = new LinkedBlockingQueue<>();
        QueueConsumer<byte[]> consumer = Bytes.consumer(delivered::add);
        String items = t.path + "/items";
        CuratorFramework client = t.client();
        DistributedQueue<byte[]> producer = t.closing(QueueBuilder.builder(client, null, new Bytes(), items).buildQueue());
        producer.start();
        t.closing(QueueBuilder.builder(t.client(), consumer, new Bytes(), items).lockPath(t.path + "/locks").buildQueue()).start();

        for (long next = 0; t.hasTime(); next++) {
            long number = next;
            long start = System.nanoTime();
            t.once(1, () -> {
                producer.put(Trial.payload(number));
                Trial.check(Trial.number(delivered.take()) == number, "another item was delivered");
            });
            long rest = SETTLE_MILLIS + 2 * (System.nanoTime() - start) / 1_000_000; // longer where round trips are
            do {
                Thread.sleep(rest);
            } while (client.checkExists().forPath(items).getNumChildren() > 0);
        }
    }

    /** Lets the consumer remove the item and go back to waiting, off the clock. */
    private static final int SETTLE_MILLIS = 5;
}
