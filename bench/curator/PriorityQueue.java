import org.apache.curator.framework.recipes.queue.DistributedPriorityQueue;
import org.apache.curator.framework.recipes.queue.QueueBuilder;

/** Items have ten priorities. A consumer never lists again before it is through its last listing. */
final class PriorityQueue extends OrderedQueue<DistributedPriorityQueue<byte[]>> {
    @Override
    DistributedPriorityQueue<byte[]> build(QueueBuilder<byte[]> builder) {
        return builder.buildPriorityQueue(Integer.MAX_VALUE);
    }

    @Override
    void send(DistributedPriorityQueue<byte[]> queue, int number) throws Exception {
        queue.put(Trial.payload(number), number % 10);
    }
}
