import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.LoggerContext;
import ch.qos.logback.classic.encoder.PatternLayoutEncoder;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.rolling.RollingFileAppender;
import ch.qos.logback.core.rolling.SizeAndTimeBasedRollingPolicy;
import ch.qos.logback.core.util.FileSize;
import org.slf4j.LoggerFactory;

/** Usage: FILE PATTERN COUNT. Logs numbered JSON lines, and rolls them over as Spring Boot does. */
public class RotateWithLogback {
    public static void main(String[] arguments) throws InterruptedException {
        var context = (LoggerContext) LoggerFactory.getILoggerFactory();
        context.reset();
        var encoder = new PatternLayoutEncoder();
        encoder.setContext(context);
        encoder.setPattern("%msg%n");
        encoder.start();

        var appender = new RollingFileAppender<ILoggingEvent>();
        appender.setContext(context);
        appender.setFile(arguments[0]);
        appender.setEncoder(encoder);
        var policy = new SizeAndTimeBasedRollingPolicy<ILoggingEvent>();
        policy.setContext(context);
        policy.setParent(appender);
        policy.setFileNamePattern(arguments[1]);
        policy.setMaxFileSize(FileSize.valueOf("8KB"));
        policy.start();
        appender.setRollingPolicy(policy);
        appender.start();

        Logger log = context.getLogger("app");
        log.addAppender(appender);
        for (int id = 0; id < Integer.parseInt(arguments[2]); id++) {
            log.info("{\"id\":" + id + ",\"name\":\"row " + id + "\"}");
            Thread.sleep(2);
        }
        context.stop();
    }
}
