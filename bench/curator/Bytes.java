import java.util.function.Consumer;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.recipes.queue.QueueConsumer;
import org.apache.curator.framework.recipes.queue.QueueSerializer;
import org.apache.curator.framework.state.ConnectionState;

/** Queue items that are plain bytes. */
final class Bytes implements QueueSerializer<byte[]> {
    @Override
    public byte[] serialize(byte[] item) {
        return item;
    }

    @Override
    public byte[] deserialize(byte[] bytes) {
        return bytes;
    }

    static QueueConsumer<byte[]> consumer(Consumer<byte[]> handle) {
        return new QueueConsumer<>() {
            @Override
            public void consumeMessage(byte[] item) {
                handle.accept(item);
            }

            @Override
            public void stateChanged(CuratorFramework client, ConnectionState state) {}
        };
    }
}
