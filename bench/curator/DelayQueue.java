import org.apache.curator.framework.recipes.queue.DistributedDelayQueue;
import org.apache.curator.framework.recipes.queue.QueueBuilder;

/** Items have delays of up to 200 ms. */
final class DelayQueue extends OrderedQueue<DistributedDelayQueue<byte[]>> {
    @Override
    DistributedDelayQueue<byte[]> build(QueueBuilder<byte[]> builder) {
        return builder.buildDelayQueue();
    }

    @Override
    void send(DistributedDelayQueue<byte[]> queue, int number) throws Exception {
        queue.put(Trial.payload(number), System.currentTimeMillis() + 1 + number % LONGEST_DELAY_MILLIS);
    }
}
